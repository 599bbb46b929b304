"""One trainer's run in a race, until it exports a model that scores the goal."""

import json
import math
import os
import pickle
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML

from tiltyard.acting.policy import Decision
from tiltyard.envs.environment import Actions
from tiltyard.specs import BehaviorSpec

from ..clock import load_clocks
from ..runs import Trainer, game_settings, python_path
from ..scoring import mean_return
from ..workload import Workload
from .stopwatch import GO_ON, VARIABLE

_SHORTFALL = 0.25  # of the goal's size: the most that is promising, in a tenth of the episodes


@dataclass(frozen=True)
class Entrant:
    name: str
    trainer: Trainer
    workload: Workload  # whose steps are the most that it may take
    policy: Callable[..., object]  # which plays its models


@dataclass(frozen=True)
class Finish:
    """Of the first model that scored the goal, or else of the last."""

    reached_goal: bool
    score: float
    steps: int
    seconds: float  # from the first decision answered
    startup: float  # from the launch to that decision


class PickledPolicy:
    """Plays a function from observations to actions, as a peer's racer writes it."""

    memory_size = 0

    def __init__(self, model: Path, spec: BehaviorSpec, random: np.random.Generator) -> None:
        self._act, self._is_discrete = pickle.loads(model.read_bytes()), bool(spec.actions.branches)

    def act(self, observations, mask, memory):
        chosen = self._act(*observations).reshape(len(memory), -1)
        none = chosen[:, :0]
        continuous, discrete = (none, chosen) if self._is_discrete else (chosen, none)
        actions = Actions(continuous.astype(np.float32), discrete.astype(np.int64))
        return Decision(actions, actions.continuous, actions.continuous, memory)


def run(entrant: Entrant, seed: int, first: float, most: float = math.inf) -> Finish:
    """Its first model is judged after `first` seconds, and it gives up `most` seconds later."""
    trainer, workload = entrant.trainer, entrant.workload
    with tempfile.TemporaryDirectory(prefix="benchmark-") as name:
        folder = Path(name)
        config, log = folder / "config.yaml", folder / "output.log"
        # The stopwatch ends the run, and not the player.
        env = game_settings(workload.scaled(100), folder) | {"seed": seed}
        shared = {"env_settings": env, "torch_settings": {"device": "cpu"}}
        YAML().dump(workload.config | shared, config)
        ours, theirs = socket.socketpair()
        rules = {"judge": theirs.fileno(), "first": first, "most_steps": workload.steps}
        variables = {"PYTHONPATH": python_path(*trainer.library), VARIABLE: json.dumps(rules)}
        with theirs, log.open("ab") as output:
            launch = time.monotonic()
            process = subprocess.Popen(
                [*trainer.command, config],
                cwd=folder,
                env=os.environ | variables,
                stdout=output,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
            )
        with process, ours:
            last = _judge(entrant, ours, most)
        clocks = load_clocks(folder)
        if process.returncode or not (last and clocks):
            text = log.read_text(encoding="utf-8", errors="replace")
            sys.exit(f"{text}\n{entrant.name} failed on {workload.name}, with the output above.")
    (score, steps, moment), start = last, min(clock.first_answer for clock in clocks)
    return Finish(score >= workload.goal, score, steps, moment - start, start - launch)


def _judge(
    entrant: Entrant, connection: socket.socket, most: float
) -> tuple[float, int, float] | None:
    """The last model's score, its steps, and its time by the trainer's stopwatch."""
    last, end = None, math.inf
    with connection.makefile("rw", encoding="utf-8") as trainer:
        while line := trainer.readline():
            model, steps, moment = json.loads(line)
            last = (score := _score(entrant, Path(model))), steps, moment
            end = min(end, moment + most)
            if score >= entrant.workload.goal or moment >= end:
                break
            print(GO_ON, end="", file=trainer, flush=True)
    return last


def _score(entrant: Entrant, model: Path) -> float:
    """Most models are far from the goal, which a few episodes show."""
    env, episodes = entrant.workload.game[0], entrant.workload.episodes
    rough = mean_return(model, env, episodes // 10, entrant.policy)
    if rough < entrant.workload.goal - _SHORTFALL * abs(entrant.workload.goal):
        return rough
    return mean_return(model, env, episodes, entrant.policy)
