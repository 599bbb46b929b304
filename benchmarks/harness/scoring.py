"""Scores for exported models, from episodes that training never saw."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

from tiltyard.acting.frozen import FrozenPolicy
from tiltyard.acting.policy import Decision, PolicyRunner
from tiltyard.envs.environment import Actions
from tiltyard.envs.local import open_local
from tiltyard.playback.evaluation import play
from tiltyard.specs import ActionSpec, BehaviorSpec

EPISODES = 600  # in a built-in game, all at once: one for each agent
SEED = 1_000_003  # far from any that trains

DeterministicPolicy = partial(FrozenPolicy, deterministic=True)


class _Blinded(FrozenPolicy):
    """Sees zeros in its last sensor."""

    def act(self, observations, mask, memory):
        return super().act([*observations[:-1], np.zeros_like(observations[-1])], mask, memory)


class RandomPolicy:
    memory_size = 0

    def __init__(self, model: Path, spec: BehaviorSpec, random: np.random.Generator) -> None:
        self._spec, self._random = spec.actions, random

    def act(self, observations, mask, memory):
        actions = _random_actions(self._spec, len(memory), self._random)
        return Decision(actions, actions.continuous, actions.continuous, memory)


def mean_return(model: Path, env: str, episodes: int = EPISODES, policy=FrozenPolicy) -> float:
    """With the group's rewards, and with environment parameters at their defaults."""
    random = np.random.default_rng(SEED)
    is_built_in = env.startswith("game:")
    options = [f"agents={min(episodes, EPISODES)}"] if is_built_in else []
    copies = 1 if is_built_in else min(episodes, 32)
    with closing(open_local(env, options, copies=copies, seed=SEED)) as game:
        (rewards,) = play(game, lambda _, spec: policy(model, spec, random), episodes).values()
    return fmean(rewards)


blinded_return = partial(mean_return, policy=_Blinded)
random_return = partial(mean_return, policy=RandomPolicy)


def wins_against_random(model: Path, env: str) -> float:
    return win_rate(model, None, env)


def wins_against_early_selves(model: Path, env: str) -> float:
    """Against the checkpoints from the first tenth of the model's own run."""
    saved = {int(x.stem.rpartition("-")[2]): x for x in model.with_suffix("").glob("*.onnx")}
    early = [path for step, path in saved.items() if round(step / max(saved), 2) <= 0.1]
    return fmean(win_rate(model, opponent, env) for opponent in early)


def win_rate(model: Path, opponent: Path | None, env: str) -> float:
    """The share of matches won, half of them from each side. No opponent means a random one."""
    return fmean([*_wins((model, opponent), 0, env), *_wins((opponent, model), 1, env)])


def _wins(models: Sequence[Path | None], side: int, env: str) -> list[bool]:
    """Whether `side` wins the first match in each arena. `models` has one for each team."""
    random = np.random.default_rng([SEED, side])
    won: dict[int, bool] = {}
    with closing(open_local(env, [f"agents={EPISODES}"], seed=SEED + side)) as game:
        ((name, spec),) = game.specs.items()
        performers = {
            team: PolicyRunner(FrozenPolicy(model, spec, random))
            for team, model in enumerate(models)
            if model
        }
        game.reset()
        while len(won) < EPISODES // len(models):
            steps = game.receive().steps[name]
            assert steps.team is not None
            for row in np.flatnonzero(steps.team[: steps.ended] == side):
                won.setdefault(int(steps.agent_id[row]), bool(steps.reward[row] > 0))
            actions = _random_actions(spec.actions, len(steps) - steps.ended, random)
            for team, performer in performers.items():
                answer, _ = performer.answer(steps.take(np.flatnonzero(steps.team == team)))
                assert answer is not None
                rows = steps.team[steps.ended :] == team
                actions.continuous[rows] = answer.continuous
                actions.discrete[rows] = answer.discrete
            game.send({name: actions})
    return list(won.values())


def _random_actions(spec: ActionSpec, rows: int, random: np.random.Generator) -> Actions:
    low, high = np.transpose(spec.bounds) if spec.bounds else (-1, 1)
    return Actions(
        random.uniform(low, high, (rows, spec.continuous)).astype(np.float32),
        random.integers(spec.branches, size=(rows, len(spec.branches))),
    )
