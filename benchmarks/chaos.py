"""Kills trainers, collectors, players and Ray nodes at random, and checks that nothing is lost.

Each disturbed run has an undisturbed twin. The exit status is 1 if a resume fails, a process
outlives its trainer, or the disturbed runs end worse than seed noise explains.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from statistics import fmean

import psutil

from tiltyard.runs.checkpoints import read_checkpoint

SCRIPTS = Path(sys.executable).parent
KINDS = ("trainer", "trainer in mid-save", "trainer at start-up", "player")
_MARKS = {
    "player": "--mlagents-port",
    "collector": "tiltyard.collecting|ray::_Host",
}  # in its command
_EXPECTED = "Restarting it|No Ray node has room"  # warnings
_PATIENCE = 200  # seconds, for anything that should come at once


@dataclass(frozen=True)
class Scenario:
    name: str
    player: list[str]
    behavior: dict
    parameters: dict | None = None
    collectors: int = 0  # each with a player
    is_on_ray: bool = False  # with a node for each collector

    @property
    def kinds(self) -> tuple[str, ...]:
        if self.is_on_ray:
            return "trainer", "player", "collector", "node", "node"
        return (*KINDS, "collector", "collector") if self.collectors else KINDS


def _lesson(name, value, until=None):
    criteria = {"behavior": "Duel", "measure": "progress", "threshold": until}
    return {"name": name, "value": value, "completion_criteria": until and criteria}


SCENARIOS = {
    "ppo": Scenario(
        "3DBall",
        ["game:ball", "agents=32"],
        {
            "trainer_type": "ppo",
            "hyperparameters": {"batch_size": 256, "buffer_size": 2048, "learning_rate": 0.001},
            "network_settings": {"normalize": True, "hidden_units": 64},
            "max_steps": 150_000,
        },
    ),
    "sac": Scenario(
        "3DBall",
        ["game:ball", "agents=32"],
        {
            "trainer_type": "sac",
            "hyperparameters": {
                "batch_size": 64,
                "learning_rate": 0.001,
                "steps_per_update": 20,
                "init_entcoef": 0.1,
                "save_replay_buffer": True,
            },
            "network_settings": {"normalize": True, "hidden_units": 64},
            "max_steps": 80_000,
        },
    ),
    "collectors": Scenario(
        "3DBall",
        ["game:ball", "agents=16"],
        {"trainer_type": "auto", "hyperparameters": {"method": "on_policy"}, "max_steps": 100_000},
        collectors=2,
    ),
    "ray": Scenario(
        "3DBall",
        ["game:ball", "agents=16", "--step-delay=0.01"],
        {"trainer_type": "auto", "hyperparameters": {"method": "on_policy"}, "max_steps": 100_000},
        collectors=2,
        is_on_ray=True,
    ),
    "self-play": Scenario(
        "Duel",
        ["game:duel", "agents=128"],
        {
            "trainer_type": "ppo",
            "hyperparameters": {"batch_size": 256, "buffer_size": 4096, "learning_rate": 0.002},
            "network_settings": {"hidden_units": 64},
            "reward_signals": {"extrinsic": {"gamma": 0.9}},
            "self_play": {"save_steps": 20_000, "swap_steps": 5000, "team_change": 70_000},
            "max_steps": 250_000,
        },
        {"stage": {"curriculum": [_lesson("A", 0, 0.3), _lesson("B", 1, 0.6), _lesson("C", 2)]}},
    ),
}


class Run:
    """One run, and the trainer process that is at work on it."""

    def __init__(
        self,
        folder: Path,
        scenario: Scenario,
        seed: int,
        max_steps: int | None = None,
        cluster=None,
    ):
        folder.mkdir(parents=True)
        self.max_steps = max_steps or scenario.behavior["max_steps"]
        pace = {"summary_freq": self.max_steps // 100, "checkpoint_interval": self.max_steps // 7}
        config = {
            "behaviors": {scenario.name: scenario.behavior | pace | {"max_steps": self.max_steps}},
            "environment_parameters": scenario.parameters,
        }
        (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")
        self.model = folder / "results" / "ppo" / f"{scenario.name}.onnx"
        self._files, self._log = self.model.with_suffix(""), folder / "output.txt"
        self._command = [
            *(SCRIPTS / "tiltyard", "train", "config.json", "--resume-if-exists", f"--seed={seed}"),
            *(
                "--checkpoint-every=0.3s",
                "--restarts-rate-limit-n=-1",
                "--max-lifetime-restarts=-1",
            ),
            *(f"--collectors={scenario.collectors}", f"--num-envs={scenario.collectors or 1}"),
            *(f"--env={SCRIPTS / 'tiltyard-player'}", "--env-args", *scenario.player),
        ]
        self._saved, self._cluster = None, cluster
        if cluster:
            self._command[:3] = *cluster.enter(), *self._command[:3], f"--ray={cluster.address}"
        self._start()

    def disturb(self, kind: str, step: int, chance: random.Random) -> bool:
        """Kill something soon after `step`. Returns whether the run had not ended by then."""
        if kind == "trainer at start-up":
            self._wait(lambda: self._step >= step)
            self._kill_trainer()
            time.sleep(chance.uniform(0, 3))
        else:
            self._wait(lambda: self._step >= step and self._child("player"))
            time.sleep(chance.uniform(0, 0.05))
        if kind == "trainer in mid-save":
            stale = set(self._files.glob("*.partial"))
            self._wait(lambda: set(self._files.glob("*.partial")) - stale, pause=0)
        if self._process.poll() is not None:
            return False
        if kind == "node":
            self._replace_node(chance)
        elif kind not in _MARKS:
            self._kill_trainer()
        elif victim := self._child(kind):
            doomed = [victim, *victim.children(recursive=True)]
            victim.kill()
            self._wait(lambda: not any(map(_is_running, doomed)))
        return True

    def finish(self) -> None:
        children = []
        while self._process.poll() is None:
            children += self._children()
            time.sleep(0.05)
        self._check(children)
        assert read_checkpoint(self._files / "checkpoint.pt").step > self.max_steps
        assert self.model.is_file()

    def close(self) -> None:
        if self._process.poll() is None:
            self._process.kill()
            self._process.wait()

    @property
    def _output(self) -> str:
        return self._log.read_text(encoding="utf-8")

    @property
    def _step(self) -> int:
        """The last that this process reported, or -1."""
        return int([-1, *re.findall(r"Step: (\d+)\.", self._output)][-1])

    def _start(self) -> None:
        variables = os.environ | {"OMP_NUM_THREADS": "1"}
        with self._log.open("wb") as log:
            self._process = psutil.Popen(
                self._command,
                cwd=self._log.parent,
                env=variables,
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    def _children(self) -> list[psutil.Process]:
        """With what it has started on Ray's nodes."""
        found = []
        for node in self._cluster.nodes if self._cluster else ():
            for host in node.processes("ray::_Host"):
                with suppress(psutil.Error):
                    found += [host, *host.children(recursive=True)]
        with suppress(psutil.Error):
            found += self._process.children(recursive=True)
        return found

    def _child(self, kind: str) -> psutil.Process | None:
        for child in self._children():
            with suppress(psutil.Error):
                if re.search(_MARKS[kind], " ".join(child.cmdline())):
                    return child
        return None

    def _wait(self, condition, pause: float = 0.005) -> None:
        deadline = time.monotonic() + _PATIENCE
        while self._process.poll() is None and not condition():
            assert time.monotonic() < deadline, f"The trainer is stuck:\n{self._output}"
            time.sleep(pause)

    def _replace_node(self, chance: random.Random) -> None:
        """The run must notice, and go on."""
        losses = self._output.count("lost with its Ray actor")
        chance.choice([x for x in self._cluster.nodes if x.processes(_MARKS["player"])]).kill()
        self._cluster.add_node("--num-cpus=1").wait()
        self._wait(lambda: self._output.count("lost with its Ray actor") > losses)

    def _kill_trainer(self) -> None:
        children = self._children()
        with suppress(psutil.NoSuchProcess):
            self._process.kill()
        self._process.wait()
        self._check(children, may_be_killed=True)
        if (latest := self._files / "checkpoint.pt").exists():
            saved = read_checkpoint(latest)  # which raises unless it is whole
            assert self._saved is None or saved.step >= self._saved.step, "It went backward."
            self._saved = saved
        self._start()

    def _check(self, children: list[psutil.Process], may_be_killed: bool = False) -> None:
        output = self._output
        assert may_be_killed or self._process.returncode == 0, output
        warnings = [line for line in output.splitlines() if re.match(r"\[(WARN|ERROR)", line)]
        if self._saved:  # before that, a warning that the run starts afresh is right
            assert all(re.search(_EXPECTED, line) for line in warnings), output
            if self._step >= 0:
                assert f"Resuming training from step {self._saved.step}." in output, output
                for name, lesson in self._saved.progress["run"]["curriculum"]["lessons"].items():
                    first = re.search(rf"Parameter '{name}' is in lesson .*value=(\d+)", output)
                    assert int(first[1]) == lesson, output
        deadline = time.monotonic() + 10
        while left := list(filter(_is_running, children)):
            assert time.monotonic() < deadline, f"These outlived the trainer: {left}"
            time.sleep(0.02)


def _is_running(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def train(run: Run, kinds: list[str], chance: random.Random) -> Counter[str]:
    """Returns the kills that were made."""
    steps = sorted(chance.randrange(int(0.85 * run.max_steps)) for _ in kinds)
    try:
        made = Counter(
            k for k, step in zip(kinds, steps, strict=True) if run.disturb(k, step, chance)
        )
        run.finish()
    finally:
        run.close()
    return made


def chance_of_so_low(sample: list[float], others: list[float]) -> float:
    """An exact permutation test: how often a split of both gives a sample this bad."""
    means = [fmean(split) for split in combinations(sample + others, len(sample))]
    return fmean(mean <= fmean(sample) + 1e-9 for mean in means)


@contextmanager
def cluster_for(scenario: Scenario):
    from harness.cluster import VARIABLES, Cluster

    if not scenario.is_on_ray:
        yield None
        return
    os.environ.update(VARIABLES)
    with tempfile.TemporaryDirectory(dir="/tmp") as root, closing(Cluster(Path(root))) as cluster:
        for cpus in [0] + [1] * scenario.collectors:
            cluster.add_node(f"--num-cpus={cpus}").wait()
        yield cluster


def main() -> int:
    from harness.cluster import can_isolate
    from harness.scoring import mean_return, wins_against_random

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=SCENARIOS, help="one scenario (default: all)")
    parser.add_argument("--seeds", type=int, default=5, help="for each scenario (default: 5)")
    parser.add_argument("--kills", type=int, default=7, help="in each run (default: 7)")
    args = parser.parse_args()
    if args.only in (None, "ray") and not can_isolate():
        parser.error("ray needs a network namespace, and none can be made here; give --only")
    print("| Scenario | Kills | Undisturbed | Disturbed | p |\n|---|--:|---|---|--:|")
    total, is_met = Counter(), True
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        for name, scenario in SCENARIOS.items():
            if args.only not in (None, name):
                continue

            def one(seed: int, kills: int, name=name, scenario=scenario):
                chance = random.Random(f"{name} {seed}")
                with cluster_for(scenario) as cluster:
                    run = Run(Path(folder, f"{name}-{seed}-{kills}"), scenario, seed, None, cluster)
                    return train(run, chance.choices(scenario.kinds, k=kills), chance), run.model

            score = wins_against_random if scenario.parameters else mean_return
            seeds, kills, scores = range(1, args.seeds + 1), Counter(), []
            for count in (0, args.kills):
                made, models = zip(*pool.map(one, seeds, [count] * args.seeds), strict=True)
                kills += sum(made, Counter())
                scores.append([score(model, scenario.player[0]) for model in models])
            p = chance_of_so_low(scores[1], scores[0])
            cells = (", ".join(f"{each:.3g}" for each in side) for side in scores)
            print(f"| {name} | {kills.total()} | {' | '.join(cells)} | {p:.2f} |", flush=True)
            total, is_met = total + kills, is_met and p > 0.05
    print(f"\n{total.total()} kills: {dict(total)}. Every resume worked, and no process was left.")
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
