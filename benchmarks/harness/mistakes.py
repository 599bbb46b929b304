"""Mistakes that developers make, planted in several games, for benchmarks/diagnosis.py."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tiltyard.envs.environment import Actions, Steps

from .altered import Alteration
from .variants import Changes, example

_RANDOM = np.random.default_rng(0)


@dataclass(frozen=True)
class Mistake:
    kind: str  # of the finding that names it
    game: Alteration = field(default_factory=Alteration)
    settings: Changes = field(default_factory=dict)
    parameters: dict[str, Any] = field(default_factory=dict)


def _seeing(change: Callable[[np.ndarray], np.ndarray]) -> Alteration:
    return Alteration(observe=lambda first, *rest: [change(first).astype(first.dtype), *rest])


def _paying(reward: Callable[[Steps], Any]) -> Alteration:
    def report(steps: Steps) -> Steps:
        return replace(steps, reward=np.broadcast_to(reward(steps), len(steps)).astype(np.float32))

    return Alteration(report=report)


def _acting(change: Callable[[Actions], Actions]) -> Alteration:
    return Alteration(act=lambda actions, _: change(actions))


def _never_ending(steps: Steps) -> Steps:
    return steps.take(np.arange(steps.ended, len(steps)))


def _paid_for_pushing() -> Alteration:
    """The reward follows the first action itself, and not what it achieves."""
    last: dict[int, float] = {}

    def act(actions: Actions, steps: Steps) -> Actions:
        last.update(
            zip(steps.agent_id[steps.ended :].tolist(), actions.continuous[:, 0], strict=True)
        )
        return actions

    return replace(_paying(lambda x: [last.get(i, 0) for i in x.agent_id.tolist()]), act=act)


def _unreachable_lesson(parameter: str, value: float, behavior: str) -> dict[str, Any]:
    criteria = {"behavior": behavior, "measure": "reward", "threshold": 1_000}
    lessons = [
        {"name": "First", "value": value, "completion_criteria": criteria},
        {"name": "Last", "value": value},
    ]
    return {parameter: {"curriculum": lessons}}


_ANYWHERE = {
    "large-observations": Mistake(
        "observation_scale", _seeing(lambda x: x * 3_000), {"network_settings.normalize": False}
    ),
    "tiny-observations": Mistake(
        "observation_scale", _seeing(lambda x: x * 1e-4), {"network_settings.normalize": False}
    ),
    "stale-value": Mistake(
        "constant_observation", _seeing(lambda x: np.where(np.arange(x.shape[1]) == 1, 0.37, x))
    ),
    "unset-value": Mistake(
        "constant_observation", _seeing(lambda x: x * (np.arange(x.shape[1]) != 1))
    ),
    "no-reward": Mistake("no_reward", _paying(lambda _: 0)),
    "reward-spikes": Mistake(
        "reward_outliers", _paying(lambda x: x.reward + 1e4 * (_RANDOM.random(len(x)) < 0.001))
    ),
    "no-episode-ends": Mistake("endless_episodes", Alteration(report=_never_ending)),
    "actions-ignored": Mistake(
        "actions_without_effect", _acting(lambda x: Actions(0 * x.continuous, 0 * x.discrete))
    ),
    "noise-observed": Mistake("no_progress", _seeing(lambda x: _RANDOM.normal(size=x.shape))),
}
_CONTINUOUS = {
    "one-action-ignored": Mistake(
        "actions_without_effect",
        _acting(lambda x: Actions(x.continuous * np.float32([1, 0]), x.discrete)),
    ),
    "large-rewards": Mistake("reward_scale", _paying(lambda x: x.reward * 1e4)),
    "paid-for-pushing": Mistake("saturated_actions", _paid_for_pushing(), {"max_steps": 60_000}),
    "large-rate": Mistake("large_updates", settings={"hyperparameters.learning_rate": 0.3}),
}
_FALLING_PAYS = {"falling-pays": Mistake("profits_from_ending", _paying(lambda _: -0.1))}

# By game: the example, relative to examples/, its changes, and the mistakes.
GAMES: dict[str, tuple[str, Changes, dict[str, Mistake]]] = {
    "ball": (
        "ball_fast",
        {"max_steps": 40_000},
        _ANYWHERE
        | _CONTINUOUS
        | _FALLING_PAYS
        | {
            "stuck-lesson": Mistake(
                "stuck_lesson", parameters=_unreachable_lesson("mass", 1, "3DBall")
            )
        },
    ),
    "cartpole": (
        "cartpole",
        {"max_steps": 25_000},
        _ANYWHERE
        | _FALLING_PAYS
        | {
            "huge-rate": Mistake(
                "collapsed_entropy", settings={"hyperparameters.learning_rate": 1.0}
            )
        },
    ),
    "reach": (
        "../interop/configs/reach",
        {},
        _ANYWHERE
        | _CONTINUOUS
        | {
            "stuck-lesson": Mistake(
                "stuck_lesson", parameters=_unreachable_lesson("goal_radius", 0.2, "Reach")
            )
        },
    ),
    "grid": (
        "grid",
        {"max_steps": 5_000},
        {"no-graphics": Mistake("black_camera", _seeing(lambda x: 0 * x))},
    ),
    "duel": (
        "duel_self_play",
        {"max_steps": 40_000},
        {"loser-unpunished": Mistake("not_zero_sum", _paying(lambda x: x.reward.clip(min=0)))},
    ),
}


def config_with(game: str, mistake: Mistake) -> dict[str, Any]:
    name, changes, _ = GAMES[game]
    config = example(name, {**changes, **mistake.settings})
    return config | ({"environment_parameters": mistake.parameters} if mistake.parameters else {})
