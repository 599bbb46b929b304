"""Filling in a behavior's open settings by `auto`'s rules, and saying why."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tiltyard.config.files.source_lines import KeyPath
from tiltyard.config.sections.auto import (
    BY_THE_CLOCK,
    CHOOSABLE,
    GAMMA,
    MEMORY,
    MOST_STEPS,
    ONLY_FOR,
    AutoHyperparameters,
    put,
)
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.network import MemorySettings
from tiltyard.learners.auto.rules import (
    MOST_CHOICES,
    SLOW_GAME,
    GameFacts,
    first_settings,
    has_encoders,
    most_steps_per_update,
    on_policy_values,
    starts_with_memory,
)
from tiltyard.specs import BehaviorSpec

ADDED_MEMORY = MemorySettings(cell="min_gru", memory_size=64, sequence_length=32, optional=True)
_METHOD, _BATCH_NORM = ("hyperparameters", "method"), ("hyperparameters", "batch_norm")
_SHAPING = (
    *("hidden_units", "num_layers", "layer_norm", "activation"),
    *("vis_encode_type", "goal_conditioning_type"),
)


class Choices(NamedTuple):
    settings: BehaviorSettings
    reasons: list[str]  # sentences, for those choices that matter most


def choose_settings(
    given: BehaviorSettings,
    spec: BehaviorSpec,
    facts: GameFacts,
    time_update: Callable[[BehaviorSettings], float],
) -> Choices:
    """`time_update` gives the seconds that one off-policy update takes with those settings.

    The settings that follow the episodes stay open, for the learner.
    """
    method, why = _method(given, spec, facts)
    settings = _filled(given, first_settings(given, spec, facts, method))
    reasons = [f"It learns {method.replace('_', '-')}, {why}."]
    if method == "off_policy" and settings.is_open(
        *(key := ("hyperparameters", "steps_per_update"))
    ):
        fitting = math.ceil(time_update(settings) * min(facts.steps_per_second, 1e9))
        most = most_steps_per_update(given, spec)
        settings = _filled(settings, {key: min(fitting, most)})
        reasons.append(_pace(fitting, most))
    return Choices(settings, reasons + _other_reasons(given, settings, facts))


def keep_choices(
    given: BehaviorSettings, earlier: BehaviorSettings, *, resumes: bool
) -> BehaviorSettings:
    """Fill open settings from those of the run whose weights this one starts with.

    A resumed run keeps every choice but its budget. A new one keeps what the weights depend on.
    """
    if not resumes:
        network, former = given.network_settings, earlier.network_settings
        can_remember = given.is_open(*_METHOD) or not given.hyperparameters.off_policy
        keys = {*_SHAPING, "memory"} if former.memory and can_remember else {*_SHAPING}
        keys -= network.model_fields_set
        if network.model_fields_set & {"hidden_units", "num_layers"}:  # a list of widths sets both
            keys -= {"num_layers", *["hidden_units"] * isinstance(former.hidden_units, tuple)}
        network = network.model_copy(update={key: getattr(former, key) for key in keys})
        given = given.model_copy(update={"network_settings": network})
    if not earlier.hyperparameters.chooses_settings:
        return given
    had, has = earlier.network_settings, given.network_settings
    was_dropped = has.has_min_gru and not had.memory  # or else it came after that checkpoint
    if resumes and (was_dropped or (had.has_min_gru and given.is_open(*MEMORY))):
        given = with_memory_of(earlier, given)
    resumes &= given.is_open(*_METHOD) or given.value_at(_METHOD) == earlier.value_at(_METHOD)
    kept = [
        keys
        for keys in CHOOSABLE
        if resumes
        or keys[-1] == "normalize"
        or (keys == _METHOD and not given.network_settings.memory)
        if keys not in (GAMMA, ("max_steps",)) and not earlier.is_open(*keys)
    ]
    given = _filled(given, {keys: earlier.value_at(keys) for keys in kept})
    # The critics' weights depend on it, and it is off in a run that does not name it.
    has_same_critics = given.hyperparameters.off_policy and earlier.hyperparameters.off_policy
    return (
        _filled(given, {_BATCH_NORM: earlier.value_at(_BATCH_NORM)}) if has_same_critics else given
    )


def with_first_memory(
    given: BehaviorSettings, spec: BehaviorSpec, facts: GameFacts
) -> BehaviorSettings:
    """For a run that starts from no weights, unless its own settings rule memory out."""
    method, _ = _method(given, spec, facts._replace(steps_per_second=math.inf))
    fits = given.hyperparameters.batch_size >= ADDED_MEMORY.sequence_length
    is_possible = given.is_open(*MEMORY) and method == "on_policy" and fits
    is_wanted = starts_with_memory(spec, facts) and not _plays_itself(given, facts)
    return given.with_memory(ADDED_MEMORY) if is_possible and is_wanted else given


def obeying(given: BehaviorSettings, chosen: BehaviorSettings) -> BehaviorSettings:
    """For a new run. Off-policy, memory would replace any hyperparameters that were given."""
    is_given = any(not given.is_open(*keys) for keys in CHOOSABLE if keys[0] == "hyperparameters")
    return (
        _filled(chosen, {MEMORY: None})
        if is_given and chosen.hyperparameters.off_policy
        else chosen
    )


def with_memory_added(settings: BehaviorSettings, spec: BehaviorSpec) -> BehaviorSettings:
    """Only the on-policy method can learn what to remember."""
    if settings.hyperparameters.off_policy:
        values = on_policy_values(spec, GameFacts()) | {"method": "on_policy"}
        values["exploration"] = settings.value_at(("hyperparameters", "exploration"))
        own = AutoHyperparameters.model_validate(values)
        settings = settings.model_copy(update={"hyperparameters": own})
    return settings.with_memory(ADDED_MEMORY)


def with_memory_of(other: BehaviorSettings, settings: BehaviorSettings) -> BehaviorSettings:
    """With the other's method too, if that differs."""
    if other.hyperparameters.off_policy != settings.hyperparameters.off_policy:
        settings = settings.model_copy(update={"hyperparameters": other.hyperparameters})
    return settings.with_memory(other.network_settings.memory)


def _method(given: BehaviorSettings, spec: BehaviorSpec, facts: GameFacts) -> tuple[str, str]:
    if not given.is_open(*_METHOD):
        return given.value_at(_METHOD), "as its settings or its earlier run say"
    on_policy_only = {
        "it has memory": given.network_settings.memory,
        "its agents play in groups": facts.has_groups,
        "its opponents keep changing": _plays_itself(given, facts),
        "it observes images or entities": has_encoders(spec),
        "it has many discrete choices": spec.actions.choices > MOST_CHOICES,
    }
    for method, keys in ONLY_FOR.items():
        for key in keys:
            is_possible = method == "on_policy" or not given.network_settings.memory
            if is_possible and not given.is_open("hyperparameters", key):
                return method, f"since {key} is set"
    for reason, holds in on_policy_only.items():
        if holds:
            return "on_policy", f"since {reason}"
    speed = facts.steps_per_second
    if speed < SLOW_GAME:
        return "off_policy", f"since the game is slow: {speed:,.0f} steps a second"
    measured = f": {speed:,.0f} steps a second" if math.isfinite(speed) else ""
    return "on_policy", f"since the game is fast{measured}"


def _pace(fitting: int, most: int) -> str:
    if fitting > most:
        return f"It makes one update in {most} steps, and the game waits for it."
    pace = "at every step" if fitting == 1 else f"every {fitting} steps"
    return f"It makes an update {pace}, which takes no longer than the game does."


def _other_reasons(
    given: BehaviorSettings, chosen: BehaviorSettings, facts: GameFacts
) -> list[str]:
    reasons = []
    if chosen.hyperparameters.uses_groups and given.is_open("hyperparameters", "group_credit"):
        reasons.append("Each agent is credited for what it adds to its group, as under poca.")
    if chosen.self_play and given.is_open("self_play"):
        reasons.append(f"It plays against its earlier selves, since there are {facts.teams} teams.")
    if chosen.network_settings.has_optional_memory:
        reasons.append("It has a memory, which its model keeps only if that helps.")
    if chosen.is_open(*GAMMA):
        reasons.append("Its discount follows the length of its episodes.")
    if chosen.is_open("max_steps"):
        reasons.append(
            f"It trains until it stops improving, for at most {MOST_STEPS:,} steps, since there is "
            "no --max-steps or --time-limit."
        )
    else:
        budget = f"{chosen.max_steps:,} steps"
        if chosen.max_steps == BY_THE_CLOCK:
            budget = "the time limit"
        elif facts.has_time_limit:
            budget += " or the time limit, whichever comes first"
        reasons.append(f"It plans for {budget}, and refines its play in the second half.")
    return reasons


def _plays_itself(given: BehaviorSettings, facts: GameFacts) -> bool:
    return facts.teams > 1 if given.is_open("self_play") else given.self_play is not None


def _filled(settings: BehaviorSettings, values: dict[KeyPath, Any]) -> BehaviorSettings:
    """With these values for those of the settings that are open."""
    data = settings.model_dump()
    for keys, value in values.items():
        if settings.is_open(*keys):
            put(data, keys, value)
    return BehaviorSettings.model_validate(data)
