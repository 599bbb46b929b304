"""One trainer's run on one workload, in a process of its own."""

import math
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from ruamel.yaml import YAML

from .clock import load_clocks
from .footprint import wait_for_peak
from .work import Work, read_checkpoint, read_counted
from .workload import BENCHMARKS, Workload

SCRIPTS = Path(sys.executable).parent
_PLAYER = "harness.player"
_WORK_FILE = "work.json"


@dataclass(frozen=True)
class Trainer:
    name: str
    command: Sequence[str]  # which the config's path follows
    read_work: Callable[[Path], Work | None]  # given the run's folder
    library: Sequence[Path] = ()  # where else it imports from


def _our_work(folder: Path) -> Work:
    (checkpoint,) = folder.glob("results/*/*/checkpoint.pt")
    return read_checkpoint(checkpoint)


TILTYARD = Trainer("Tiltyard", [str(SCRIPTS / "tiltyard"), "train"], _our_work)
CEILING = Trainer("ceiling", [sys.executable, "-m", "harness.ceiling"], lambda folder: None)


def peer(name: str, command: Sequence[str], library: Sequence[Path] = ()) -> Trainer:
    """Its launcher writes its `Work` to the file that BENCHMARK_WORK names."""
    return Trainer(name, command, lambda folder: read_counted(folder / _WORK_FILE), library)


@dataclass(frozen=True)
class Run:
    steps: int
    seconds: float  # from the first decision answered, or the end of the warm-up, to the last
    speed: float  # steps per second, added up over the copies
    startup: float  # seconds from the launch to the first decision answered
    memory: int
    reached_goal: bool
    work: Work | None


def train(trainer: Trainer, workload: Workload, seed: int) -> Run:
    with tempfile.TemporaryDirectory(prefix="benchmark-") as name:
        folder = Path(name)
        config, log = folder / "config.yaml", folder / "output.log"
        YAML().dump(_config(workload, seed, folder), config)
        variables = {
            "PYTHONPATH": python_path(*trainer.library),
            "BENCHMARK_WORK": str(folder / _WORK_FILE),
        }
        with log.open("ab") as output:
            launch = time.monotonic()
            process = psutil.Popen(
                [*trainer.command, config],
                cwd=folder,
                env=os.environ | variables,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
            memory = wait_for_peak(process, leaving_out=_PLAYER)
        clocks = load_clocks(folder)
        if process.returncode or len(clocks) != workload.copies:
            text = log.read_text(encoding="utf-8", errors="replace")
            sys.exit(f"{text}\n{trainer.name} failed on {workload.name}, with the output above.")
        start = min(clock.start for clock in clocks)
        return Run(
            steps=sum(clock.steps for clock in clocks),
            seconds=max(clock.last_answer for clock in clocks) - start,
            speed=sum(clock.speed for clock in clocks),
            startup=min(clock.first_answer for clock in clocks) - launch,
            memory=memory,
            reached_goal=any(clock.reached_goal for clock in clocks),
            work=trainer.read_work(folder),
        )


def turns(sides: Collection[str], seeds: int) -> Iterator[tuple[int, str]]:
    """The order reverses each time, so that a machine that warms up or slows down favours none."""
    for seed in range(1, seeds + 1):
        for side in sides if seed % 2 else reversed(list(sides)):
            yield seed, side


def take_turns(sides: Mapping[str, tuple[Trainer, Workload]], repeats: int) -> dict[str, list[Run]]:
    runs: dict[str, list[Run]] = {side: [] for side in sides}
    for seed, side in turns(sides, repeats):
        trainer, workload = sides[side]
        runs[side].append(run := train(trainer, workload, seed))
        updates = f", {run.work.gradient_steps:,} gradient steps" if run.work else ""
        print(
            f"{workload.name}, seed {seed}, {side}: {run.speed:,.0f} steps/s "
            f"for {run.seconds:.1f} s{updates}",
            file=sys.stderr,
        )
    return runs


def speed_ratios(runs: Sequence[Run], others: Sequence[Run]) -> list[float]:
    """One for each pair of neighbouring runs, which share the machine's condition."""
    return [run.speed / other.speed for run, other in zip(runs, others, strict=True)]


def game_settings(workload: Workload, folder: Path) -> dict[str, Any]:
    """The `env_settings` of a game that leaves its clocks in `folder`."""
    if workload.is_gymnasium:
        options = [f"name={workload.game[0].removeprefix('gym:')}", f"folder={folder}"]
        return {"env_path": "gym:harness.timed_gym:Timed-v0", "env_args": options}
    env = {"env_path": str(_write_player(workload, folder)), "env_args": None}
    env["max_lifetime_restarts"] = 0  # or upstream would start a player that has finished again
    if workload.copies == 1:  # upstream cannot find a port by itself
        env["base_port"] = _free_port()
    return env


def _config(workload: Workload, seed: int, folder: Path) -> dict[str, Any]:
    env = workload.config.get("env_settings", {}) | {"seed": seed, "num_envs": workload.copies}
    env |= game_settings(workload, folder)
    if workload.is_gymnasium:
        env.setdefault("env_workers", 0)  # or a spare copy would be timed, and leave a clock
        workload = workload.with_settings(max_steps=workload.steps)
    return {"torch_settings": {"device": "cpu"}} | workload.config | {"env_settings": env}


def _write_player(workload: Workload, folder: Path) -> Path:
    """Trainers start a game as one program, so this is a script that holds its arguments."""
    command = [
        *("env", f"PYTHONPATH={python_path()}", sys.executable, "-m", _PLAYER, *workload.game),
        f"--folder={folder}",
        f"--steps={math.ceil(workload.steps / workload.copies)}",
        f"--warm-up={workload.warm_up}",
        f"--step-delay={workload.step_delay}",
    ]
    if workload.goal is not None:
        command += [f"--goal={workload.goal}", f"--episodes={workload.episodes}"]
    script, log = folder / "player", shlex.quote(str(folder / "output.log"))
    script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@" 2>>{log}\n', encoding="utf-8")
    script.chmod(0o700)
    return script


def python_path(*more: Path) -> str:
    inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return os.pathsep.join(str(Path(each).absolute()) for each in (BENCHMARKS, *more, *inherited))


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
