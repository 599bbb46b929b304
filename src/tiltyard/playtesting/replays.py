"""Playing a case again in a new copy of the game, to see whether it recurs and to film it."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import cast

import numpy as np

from tiltyard.envs.environment import Environment, Steps, Tick
from tiltyard.errors import ConfigError
from tiltyard.playback.filming import Film
from tiltyard.playback.video import Clip
from tiltyard.playtesting.cases import Case, Reported, Still
from tiltyard.playtesting.games.game import Game, Moves, Outcome, fits
from tiltyard.playtesting.observed import Observed
from tiltyard.specs import Floats

_FILMED, _FILMED_STILL = 100, 20  # ticks


def recurs(case: Case, game: Game, is_time_up: Callable[[], bool]) -> bool | None:
    """None if the time ran out first."""
    symptom, values, rewards = case.symptom, list[Floats](), list[float]()
    observed, has_ended = None, False
    for tick, outcome in enumerate(_outcomes(case, game, len(case.actions))):
        if isinstance(symptom, Reported):
            if any(each.key == symptom.key for each in outcome.faults):
                return True
        elif tick >= case.since and (steps := _own_steps(case, outcome)):
            if observed is None:
                observed = Observed(game.specs[case.behavior], game.declared(case.behavior))
            for row, seen in enumerate(observed.rows(steps)):
                is_last = row < steps.ended
                if not has_ended and (values or not is_last):  # that would be the episode before
                    values.append(seen)
                    rewards.append(float(steps.total_reward[row]))
                    has_ended = is_last
        if tick < len(case.actions) and is_time_up():
            return None
    if isinstance(symptom, Reported) or not values:
        return False
    try:
        return symptom.shows(np.array(values), rewards)
    except IndexError:
        raise _misfit(case.behavior) from None


def film(case: Case, game: Game, path: Path, is_time_up: Callable[[], bool]) -> bool:
    """Write a clip of the last moments, if the replay gets that far."""
    last = len(case.actions)
    if isinstance(case.symptom, Still):
        last -= max(case.symptom.steps - _FILMED_STILL, 0)
    elif isinstance(case.symptom, Reported):  # the last step may never return
        last = max(last - 1, 0)
    clip, camera = Clip(), Film()
    for tick, outcome in enumerate(_outcomes(case, game, last)):
        if outcome.steps is None or is_time_up():
            return False
        is_shown = tick >= max(last - _FILMED, case.since)
        if is_shown or tick == 0:  # so that a game that cannot be filmed says so at once
            own = _own_steps(case, outcome)
            steps = outcome.steps if case.agent is None else {case.behavior: own} if own else {}
            frames = camera.frames(cast(Environment, game), Tick(steps if is_shown else {}))
            clip.add(frames if is_shown else [])
    if clip.frames:
        clip.save(path)
    return bool(clip.frames)


def _outcomes(case: Case, game: Game, ticks: int) -> Iterator[Outcome]:
    yield (outcome := game.start(case.seed))
    for moves in case.actions[:ticks]:
        if outcome.steps is None:
            return
        yield (outcome := game.step(_fitted(moves, outcome.steps, game)))


def _own_steps(case: Case, outcome: Outcome) -> Steps | None:
    steps = (outcome.steps or {}).get(case.behavior)
    return None if steps is None else steps.take(np.flatnonzero(steps.agent_id == case.agent))


def _fitted(moves: Moves, waiting: Mapping[str, Steps], game: Game) -> Moves:
    """A game that has gone another way gets idle actions for any that are missing or masked."""
    fitted = {}
    for name, steps in waiting.items():
        spec, given = game.specs[name].actions, moves.get(name, [])
        if not all(fits(action, spec) for action in given):
            raise _misfit(name)
        idle, masks = steps.idle_actions(spec), steps.choosable(spec)
        rows = []
        for row, mask in enumerate(masks):
            choices = row < len(given) and zip(
                given[row][spec.continuous :], spec.spans, strict=True
            )
            if choices and all(mask[span][int(choice)] for choice, span in choices):
                rows.append(given[row])
            else:
                rows.append(idle.continuous[row].tolist() + idle.discrete[row].tolist())
        if rows:
            fitted[name] = rows
    return fitted


def _misfit(behavior: str) -> ConfigError:
    return ConfigError(
        f"{behavior} has other sensors or actions than in the replay. Check --env and --env-args."
    )
