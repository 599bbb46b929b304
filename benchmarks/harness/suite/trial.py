"""Trains one game on one seed and judges its models, in the working folder.

It runs in a process of its own, with whichever Tiltyard is on its path.
"""

import json
import os
import shlex
import socket
import sys
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import tiltyard
from tiltyard.acting.frozen import read_model

from . import scenes
from .catalog import GAMES
from .judges import Scores

RESULT = "result.json"


@dataclass(frozen=True)
class Trial:
    game: str
    seed: int
    steps: int | None = None  # a budget, which `auto` is told
    stop_at: int | None = None  # an end, which it is not
    points: int = 4  # on the learning curve, at most
    served: bool = False
    device: str = "cpu"
    config: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Result:
    scores: Scores  # of the exported model
    steps: int
    seconds: float  # of training, by the clock
    processor_seconds: float
    curve: list[tuple[int, Scores]]  # of earlier checkpoints
    has_memory: bool
    findings: list[str]


def run(trial: Trial) -> Result:
    game = GAMES[trial.game]
    flags = _served(trial.game) if trial.served else {"env": game.env, "env_args": [*game.options]}
    if trial.steps:
        flags["max_steps"] = trial.steps
    # Keeping every checkpoint changes nothing that is learned.
    settings = {"trainer_type": "auto", "keep_checkpoints": 0}
    config = trial.config | {
        "default_settings": settings | trial.config.get("default_settings", {})
    }

    def goes_on(summary: tiltyard.Summary) -> bool:
        return not trial.stop_at or summary.step < trial.stop_at

    train = tiltyard.train  # which loads its modules, off the clock
    start, processor_start = time.monotonic(), _processor_time()
    done = train(
        config, run_id="run", seed=trial.seed, torch_device=trial.device, callback=goes_on, **flags
    )
    seconds, processor_seconds = time.monotonic() - start, _processor_time() - processor_start

    (behavior,) = done.behaviors.values()
    saved = {
        int(step): path
        for path in (done.folder / behavior.name).glob("*.onnx")
        if (step := path.stem.rpartition("-")[2]).isdecimal() and int(step) < behavior.steps
    }
    return Result(
        game.judge(behavior.model),
        behavior.steps,
        seconds,
        processor_seconds,
        [(step, game.judge(saved[step])) for step in spread_out(sorted(saved), trial.points)],
        any(each.name == "recurrent_in" for each in read_model(behavior.model).graph.input),
        [each.kind for each in tiltyard.diagnose(done.folder)],
    )


def spread_out(steps: list[int], most: int) -> list[int]:
    """At most that many, from the first to the last."""
    places = np.linspace(0, len(steps) - 1, min(most, len(steps)))
    return [steps[round(place)] for place in places]


def _processor_time() -> float:
    """With that of the players and workers that have ended."""
    return sum(os.times()[:4])


def _served(name: str) -> dict[str, Any]:
    """The flags for a player in another process, which the trainer takes for a Unity build."""
    game, player = GAMES[name], Path("player.x86_64").absolute()
    words = [sys.executable, "-m", scenes.__name__, "player", game.env, *game.options]
    player.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n', encoding="utf-8")
    player.chmod(0o755)
    with socket.create_server(("127.0.0.1", 0)) as free:
        return {"env": player, "base_port": free.getsockname()[1]}


if __name__ == "__main__":
    scenes.register()
    result = run(Trial(**json.loads(sys.argv[1])))
    Path(RESULT).write_text(json.dumps(asdict(result)), encoding="utf-8")
