"""Checks that a long run neither grows nor slows, while agents' ids keep changing.

This process plays the ball game in the Editor's place, giving each episode a new id as Unity does.
The learning rate is 0, so episodes stay short. The exit status is 1 if the trainer's resident
memory or its CPU time per step has risen by the end.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from tiltyard.envs.local import open_local
from tiltyard.envs.unity.player.serving import serve
from tiltyard.envs.unity.protocol.schema import EDITOR_PORT

SCRIPTS = Path(sys.executable).parent
HYPERPARAMETERS = {
    "ppo": {"batch_size": 2048, "buffer_size": 20480, "num_epoch": 1},
    "sac": {"batch_size": 64, "buffer_size": 200_000, "steps_per_update": 1000},
}
AGENTS, SAMPLES = 256, 100
MOST_GROWTH, MOST_SLOWING = 1.03, 1.15


class Renumbered:
    def __init__(self, seed: int, areas: int) -> None:
        self._game = open_local("game:ball", [f"agents={AGENTS}"], seed=seed)
        self._ids = np.arange(AGENTS)

    def __getattr__(self, name: str):
        return getattr(self._game, name)

    def receive(self):
        tick = self._game.receive()
        for steps in tick.steps.values():
            ended, waiting = np.split(steps.agent_id, [steps.ended])
            old = self._ids[ended]
            self._ids[ended] = self._ids.max() + 1 + np.arange(len(ended))
            steps.agent_id = np.concatenate([old, self._ids[waiting]])
        return tick


def watch(trainer_type: str, steps: int) -> list[tuple[int, float]]:
    """Resident bytes and CPU seconds, at each hundredth of the run."""
    behavior = {
        "trainer_type": trainer_type,
        "hyperparameters": HYPERPARAMETERS[trainer_type] | {"learning_rate": 0},
        "network_settings": {"normalize": True, "hidden_units": 64},
        "max_steps": steps + steps // SAMPLES,
        "summary_freq": steps // SAMPLES,
    }
    samples = []
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as player:
        Path(folder, "config.json").write_text(json.dumps({"default_settings": behavior}))
        command = [SCRIPTS / "tiltyard", "train", "config.json", "--torch-device=cpu"]
        with psutil.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
            for line in process.stdout:
                if "press Play" in line:
                    player.submit(serve, Renumbered, port=EDITOR_PORT)
                elif re.search(r"Step: \d+\.", line):
                    samples.append((process.memory_info().rss, sum(process.cpu_times()[:2])))
    if process.returncode:
        sys.exit(f"{trainer_type} failed.")
    return samples[:SAMPLES]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10_000_000, help="default: 10 million")
    steps = parser.parse_args().steps
    print(
        f"| Trainer | MB at {steps // 10:,} steps | MB at {steps:,} | CPU µs a step, early | Late |"
    )
    print("|---|--:|--:|--:|--:|")
    is_met = True
    for trainer_type in HYPERPARAMETERS:
        samples = watch(trainer_type, steps)
        sizes, costs = [], []
        for tenth in (samples[9:20], samples[-11:]):
            sizes.append(median(size for size, _ in tenth) / 1e6)
            costs.append((tenth[-1][1] - tenth[0][1]) / (steps / 10) * 1e6)
        cells = " | ".join(f"{each:.1f}" for each in (*sizes, *costs))
        print(f"| {trainer_type} | {cells} |", flush=True)
        is_met &= sizes[1] <= MOST_GROWTH * sizes[0] and costs[1] <= MOST_SLOWING * costs[0]
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
