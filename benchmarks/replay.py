"""Measures the replay buffer: its memory, its fidelity, and its speed on each device.

The exit status is 1 if a full buffer of stacked frames takes 1 GB, returns a wrong byte, or samples
more than 1.5 times slower than one a tenth of its size.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil
import torch

from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.hyperparameters import SACHyperparameters
from tiltyard.envs.environment import Steps
from tiltyard.experience.columns import Placement
from tiltyard.experience.replay import Replay
from tiltyard.experience.store import Layout, StoredActions
from tiltyard.learners.learner import build_actor
from tiltyard.learners.sac import SAC
from tiltyard.learners.types import Resources
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

AGENTS, EPISODE, BATCH, STACK = 50, 200, 128, 4
IMAGES = BehaviorSpec((SensorSpec("camera", (STACK, 84, 84), "uint8", stack=STACK),), ActionSpec(2))
VECTORS = BehaviorSpec((SensorSpec("joints", (64,)),), ActionSpec(2))
NOISE = np.random.default_rng(0).integers(256, size=(251, 84 * 84), dtype=np.uint8)


def observe(spec: BehaviorSpec, serial: np.ndarray) -> np.ndarray:
    """A function of the row's serial number alone, so that a sample can be checked."""
    if spec is VECTORS:
        return NOISE[serial % len(NOISE), :64].astype(np.float32)
    moments = serial[:, None] - AGENTS * np.arange(STACK)[::-1]
    frames = NOISE[moments % len(NOISE)]
    frames[:, :, :8] = moments[:, :, None].view(np.uint8)  # no two frames are alike
    frames[(serial[:, None] // AGENTS) % (EPISODE + 1) < np.arange(STACK)[::-1]] = 0
    return frames.reshape(-1, STACK, 84, 84)


def filled(spec: BehaviorSpec, size: int, placement: Placement) -> Replay:
    """Filled half as much again, so that it has been evicting for a while."""
    settings = SACHyperparameters(buffer_size=size)
    replay = Replay(Layout(spec), settings, 1, placement, np.random.default_rng(0))
    agents, nothing = np.arange(AGENTS), np.zeros((AGENTS, 0), np.float32)
    previous = np.zeros(AGENTS, np.int64)
    for tick in range(size * 3 // 2 // AGENTS):
        serial, is_last = tick * AGENTS + agents, tick % (EPISODE + 1) == EPISODE
        seen, reward = (observe(spec, serial),), serial.astype(np.float32)
        steps = Steps(AGENTS * is_last, agents, seen, reward, np.zeros(AGENTS, bool))
        answer = (
            None if is_last else StoredActions(np.zeros((AGENTS, 2), np.float32), nothing, nothing)
        )
        replay.make_room(AGENTS)
        rows, closed = replay.experience.append(previous, steps, nothing, answer)
        replay.add(closed, 0)
        previous = rows * (not is_last)
    return replay


def is_faithful(replay: Replay) -> bool:
    for _ in range(100):
        rows = replay.sample(BATCH).rows
        serial = rows.reward.numpy().astype(np.int64)
        if (serial[BATCH:] - serial[:BATCH] != AGENTS).any():
            return False
        if rows.observations[0].numpy().tobytes() != observe(IMAGES, serial).tobytes():
            return False
    return True


def alternate(jobs: dict[str, Callable[[], object]], calls: int) -> dict[str, float]:
    """Each job's median milliseconds a call, over nine rounds in which the jobs take turns."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(9):
        for name, job in jobs.items():
            start = time.perf_counter()
            for _ in range(calls):
                job()
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            times[name].append((time.perf_counter() - start) * 1000 / calls)
    return {name: statistics.median(each) for name, each in times.items()}


def measure_memory(size: int) -> bool:
    process = psutil.Process()
    before = process.memory_info().rss
    full = filled(IMAGES, size, Placement())
    added = (process.memory_info().rss - before) / 1e9
    small = filled(IMAGES, size // 10, Placement())
    ms = alternate({"full": lambda: full.sample(BATCH), "small": lambda: small.sample(BATCH)}, 50)
    faithful = is_faithful(full)
    print(f"{full.steps:,} steps of four stacked 84x84 frames add {added:.2f} GB resident.")
    print(f"{100 * BATCH:,} samples are {'' if faithful else 'NOT '}byte-identical.")
    print(f"A batch takes {ms['full']:.2f} ms, and {ms['small']:.2f} ms at a tenth of the size.\n")
    return added < 1 and faithful and ms["full"] < 1.5 * ms["small"]


def compare_devices(spec: BehaviorSpec, size: int, folder: Path) -> None:
    device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
    placements = {Placement(), Placement(folder=folder), Placement(device)}
    buffers = {str(each): filled(spec, size, each) for each in sorted(placements, key=str)}
    settings = BehaviorSettings(trainer_type="sac")
    actor = build_actor(spec, settings).to(device)
    sac = SAC(actor, settings, Resources(np.random.default_rng(0), device))

    fetch = {name: lambda b=each: b.sample(BATCH).to(device) for name, each in buffers.items()}
    update = {name: lambda get=get: sac.update(get(), 0) for name, get in fetch.items()}
    fetching, updating = alternate(fetch, 50), alternate(update, 2 if spec is IMAGES else 30)
    for name in buffers:
        times = f"{fetching[name]:.2f} | {updating[name]:.1f}"
        print(f"| {spec.sensors[0].shape} | {name} | {device} | {times} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000, help="steps in the full buffer")
    size = parser.parse_args().size
    torch.set_num_threads(1)
    passed = measure_memory(size)
    print("| Observation | Buffer | Model | Batch, ms | Whole update, ms |\n|---|---|---|--:|--:|")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for spec in (VECTORS, IMAGES):
            compare_devices(spec, size // 5, Path(folder))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
