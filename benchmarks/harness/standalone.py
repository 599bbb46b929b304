"""Scores that owe nothing to Tiltyard's policy code: onnxruntime, and TensorBoard's reader."""

import os
from contextlib import closing
from pathlib import Path
from statistics import fmean

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads it as it loads

import gymnasium
import numpy as np
import onnxruntime
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tiltyard.envs.environment import Actions
from tiltyard.envs.local import open_local

EPISODES = 100
SEED = 1_000_003  # far from any that trains


def best_summary(model: Path, env: str) -> float:
    """The highest mean reward that the run reported while it trained."""
    events = EventAccumulator(str(model.with_suffix(""))).Reload()
    return max(event.value for event in events.Scalars("Environment/Cumulative Reward"))


def on_gymnasium(model: Path, env: str, deterministic: bool = False) -> float:
    """For a Box observation, and a Box or Discrete action."""
    session, game, total = _open(model), gymnasium.make(env.removeprefix("gym:")), 0.0
    is_discrete = isinstance(game.action_space, gymnasium.spaces.Discrete)
    output = "deterministic_" * deterministic + ("discrete" if is_discrete else "continuous")
    mask = {"action_masks": [[1.0] * game.action_space.n]} if is_discrete else {}
    for episode in range(EPISODES):
        (observation, _), done = game.reset(seed=SEED + episode), False
        while not done:
            ((action,),) = session.run([f"{output}_actions"], {"obs_0": observation[None]} | mask)
            observation, reward, *ends, _ = game.step(action[0] if is_discrete else action)
            total, done = total + reward, any(ends)
    return total / EPISODES


def on_ball(model: Path, env: str) -> float:
    """Each agent's first episode."""
    session, totals, playing = _open(model), np.zeros(EPISODES), np.ones(EPISODES, bool)
    with closing(open_local(env, [f"agents={EPISODES}"], seed=SEED)) as game:
        game.reset()
        while playing.any():
            steps = game.receive().steps["3DBall"]
            np.add.at(totals, steps.agent_id, steps.reward * playing[steps.agent_id])
            playing[steps.agent_id[: steps.ended]] = False
            waiting = steps.observations[0][steps.ended :]
            (actions,) = session.run(["continuous_actions"], {"obs_0": waiting})
            game.send({"3DBall": Actions(actions, np.empty((EPISODES, 0), np.int64))})
    return fmean(totals)


def _open(model: Path) -> onnxruntime.InferenceSession:
    onnxruntime.set_seed(SEED)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options)
