"""Rules about what the agent sees."""

from collections.abc import Callable, Iterator

from tiltyard.diagnosis.evidence import Evidence, Sensor
from tiltyard.diagnosis.rules.common import has_gained, has_had_time, has_played, listed
from tiltyard.wording import number

_LEAST_STEPS = 500
_LARGE_SIZE, _LARGE_PEAK, _SMALL_RANGE = 25, 250, 0.01
_STEPS_FOR_CONSTANT, _STEPS_FOR_FLAG, _EPISODES_FOR_CONSTANT = 2_000, 10_000, 20
_BLOCK = 4  # values, which is more than a forgotten position has
_MOST_UNUSED = 2 / 3  # of a sensor


def black_camera(evidence: Evidence) -> Iterator[str]:
    for sensor in evidence.sensors if evidence.steps >= _LEAST_STEPS else ():
        if _is_black(sensor):
            yield (
                f"The camera {sensor.name!r} was black in all {evidence.steps:,} steps. Leave out "
                "--no-graphics, and check that the camera is on and faces something that is lit."
            )


def observation_scale(evidence: Evidence) -> Iterator[str]:
    for sensor in evidence.sensors if evidence.steps >= _LEAST_STEPS else ():
        is_vector = sensor.kind == "vector"
        is_normalized = sensor.is_normalized or (is_vector and evidence.normalizes)
        if sensor.kind == "image" or is_normalized or not sensor.changes:
            continue
        fix = "Scale them in the game to about -1 to 1"
        if is_vector:
            fix += ", or set normalize: true"
        values = list(enumerate(zip(sensor.low, sensor.high, sensor.size, strict=True)))
        large = [
            i
            for i, (low, high, size) in values
            if size > _LARGE_SIZE or max(high, -low) > _LARGE_PEAK
        ]
        widest = max(high - low for _, (low, high, _) in values)
        if large:
            low, high = min(sensor.low[i] for i in large), max(sensor.high[i] for i in large)
            yield (
                f"In sensor {sensor.name!r}, {listed('value', large)} ranged from {number(low)} to "
                f"{number(high)}. Values that large drown out the rest and upset learning. {fix}."
            )
        elif (
            widest < _SMALL_RANGE and evidence.steps >= _STEPS_FOR_CONSTANT and has_played(evidence)
        ):
            yield (
                f"In sensor {sensor.name!r}, {listed('value', range(len(values)))} varied by at "
                f"most {number(widest)}, which the network can hardly notice. {fix}."
            )


def constant_observation(evidence: Evidence) -> Iterator[str]:
    """A value may stand still until a later episode, or a later lesson."""
    is_early = evidence.episodes < _EPISODES_FOR_CONSTANT and evidence.steps < _STEPS_FOR_FLAG
    if evidence.steps < _STEPS_FOR_CONSTANT or is_early or evidence.lessons:
        return
    if not has_played(evidence):
        return
    for sensor in evidence.sensors:
        if sensor.kind == "entities" and not sensor.low:
            if evidence.steps >= _STEPS_FOR_FLAG:
                yield (
                    f"The sensor {sensor.name!r} held no entity in {evidence.steps:,} steps. Check "
                    "that the game appends them, and that none is all zeros."
                )
        elif sensor.kind == "image":
            if not (sensor.changes or _is_black(sensor)):
                yield (
                    f"The camera {sensor.name!r} showed one picture in all {evidence.steps:,} "
                    "steps. Leave out --no-graphics, and check that it faces the action."
                )
        elif stuck := _suspects(sensor, evidence):
            levels = ", ".join(dict.fromkeys(number(sensor.low[i]) for i in stuck[:5]))
            yield (
                f"In sensor {sensor.name!r}, {listed('value', stuck)} stayed at {levels} for all "
                f"{evidence.steps:,} steps. Check that the game updates what it observes there, or "
                "remove it. A flag for something that has yet to happen does no harm."
            )


def _is_black(sensor: Sensor) -> bool:
    return sensor.kind == "image" and not sensor.changes and sensor.low == sensor.high == [0]


def _suspects(sensor: Sensor, evidence: Evidence) -> list[int]:
    """A block of zeros is padding or an unused channel, unless it fills most of the sensor.

    Otherwise it matters only if learning fails.
    """
    may_be_flags = evidence.steps < _STEPS_FOR_FLAG

    def is_no_flag(index: int) -> bool:
        ends = sensor.low[index], sensor.high[index]
        return sensor.fractional[index] > 0 or ends != (0, 1)

    dead = _stuck(sensor, is_no_flag, may_be_flags=may_be_flags)
    if len(dead) > _MOST_UNUSED * len(sensor.low):
        return dead
    stuck = _stuck(sensor, lambda i: sensor.fractional[i] > 0.9, may_be_flags=may_be_flags)
    if not sensor.changes or (has_had_time(evidence, evidence.steps) and not has_gained(evidence)):
        return stuck
    zeros = {
        i for i, ends in enumerate(zip(sensor.low, sensor.high, strict=True)) if ends == (0, 0)
    }
    blocks = (set(range(start, start + _BLOCK)) for start in zeros)
    unused = set().union(*(block for block in blocks if block <= zeros))
    return [index for index in stuck if index not in unused]


def _stuck(sensor: Sensor, is_measure: Callable[[int], bool], *, may_be_flags: bool) -> list[int]:
    """A constant 0 or 1 is a flag, or in a one-hot code, unless its neighbours are measures."""
    indices = range(len(sensor.low))
    varying = [i for i in indices if sensor.low[i] < sensor.high[i]]
    stuck = []
    for index in sorted({*indices} - {*varying}):
        neighbours = [i for i in varying if i < index][-1:] + [i for i in varying if i > index][:1]
        if sensor.low[index] not in (0, 1) or (
            all(map(is_measure, neighbours)) and not may_be_flags
        ):
            stuck.append(index)
    return stuck if varying or len(indices) == 1 else list(indices)


def missing_memory(evidence: Evidence) -> Iterator[str]:
    if evidence.needs_memory and (evidence.is_finished or not evidence.may_add_memory):
        share = min(evidence.recalled_reward, 1)
        yield (
            f"It has stopped improving, and at least {share:.0%} of the variation in its rewards "
            "follows from things that it saw earlier and can no longer see. Add 'memory: {}' to "
            "its network_settings, or have the game keep those things among its observations."
        )
