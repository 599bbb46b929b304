"""Scores for exported models, with or without memory, from episodes that training never saw."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

from tiltyard.acting.frozen import FrozenPolicy
from tiltyard.acting.policy import PolicyRunner
from tiltyard.envs.environment import Actions, Environment, Steps
from tiltyard.envs.games.game import GameEnvironment
from tiltyard.envs.local import open_local
from tiltyard.playback.evaluation import play
from tiltyard.specs import BehaviorSpec

from ..scoring import SEED, RandomPolicy
from .scenes.scene import Scene

Scores = dict[str, float]  # by measure, with the game's main one first
Player = Path | None  # a model, or random play
Script = Callable[[Steps], np.ndarray]  # choices for every waiting agent


def policy_of(model: Player, spec: BehaviorSpec):
    return (FrozenPolicy if model else RandomPolicy)(model, spec, np.random.default_rng(SEED))


def mean_reward(env: str, model: Player, episodes: int = 100, players: int = 1) -> Scores:
    """The sum over a game's `players`."""
    with closing(open_local(env, copies=min(episodes, 20), seed=SEED)) as game:
        (rewards,) = play(game, lambda _, spec: policy_of(model, spec), episodes * players).values()
    return {"reward": players * fmean(rewards)}


def in_scene(
    kind: type[Scene], model: Player, episodes: int = 400, scripted: bool = False
) -> Scores:
    """In a scene with two teams, it plays each side in turn against the script."""
    rewards, sides = [], sorted(set(kind.teams))
    for side in sides:
        arenas = episodes // len(sides)
        scene = kind(arenas * len(kind.teams), np.random.default_rng([SEED, side]))
        runner = None if scripted else PolicyRunner(policy_of(model, kind.spec))
        script = partial(_scripted, scene) if scripted or len(sides) > 1 else None
        agents = arenas * kind.teams.count(side)
        rewards += first_episodes(GameEnvironment(scene, SEED), runner, script, side, agents)
    return summarize(rewards)


def _scripted(scene: Scene, steps: Steps) -> np.ndarray:
    return scene.script()


def first_episodes(
    game: Environment, runner: PolicyRunner | None, script: Script | None, side: int, agents: int
) -> list[tuple[float, float]]:
    """The total and the last reward of each of the team's `agents`.

    `runner` plays that team, and `script` everyone who is left.
    """
    ((name, spec),) = game.specs.items()
    totals, last = {}, {}
    game.reset()
    while len(last) < agents:
        steps = game.receive().steps[name]
        is_ours = np.full(len(steps), True) if steps.team is None else steps.team == side
        ours = steps.take(np.flatnonzero(is_ours))
        rows = zip(ours.agent_id.tolist(), ours.total_reward.tolist(), strict=True)
        for row, (agent, reward) in enumerate(rows):
            if agent not in last:
                totals[agent] = totals.get(agent, 0) + reward
                if row < ours.ended:
                    last[agent] = reward
        waiting = len(steps) - steps.ended
        choices = script(steps) if script else np.zeros((waiting, len(spec.actions.branches)), int)
        if runner and len(ours) and (answer := runner.answer(ours)[0]):
            choices[is_ours[steps.ended :]] = answer.discrete
        game.send({name: Actions(np.empty((waiting, 0), np.float32), choices)})
    return [(totals[agent], reward) for agent, reward in last.items()]


def summarize(episodes: list[tuple[float, float]]) -> Scores:
    """An episode is won if it ends with a prize: a goal, the right choice or a victory."""
    totals, last = np.transpose(episodes)
    return {"won": fmean(last > 0), "reward": fmean(totals)}
