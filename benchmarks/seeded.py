"""Checks that a change to the code leaves seeded runs as they were.

Run it with --record before the change, and without it afterwards. The exit status is 1 if any
run's weights differ by more than rounding. The record holds for one machine only.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import torch

import tiltyard

TOLERANCE = 1e-3  # of how far training moved the weights
ON_POLICY = {"batch_size": 128, "buffer_size": 512}
OFF_POLICY = {"batch_size": 64, "steps_per_update": 40}
MEMORY = {"memory": {"sequence_length": 8, "memory_size": 16}}
# By name: the game, the trainer type, and further settings.
RUNS = {
    "ppo": ("game:ball", "ppo", {}),
    "ppo, discrete": ("gym:CartPole-v1", "ppo", {"reward_signals": {"curiosity": {}}}),
    "poca": ("game:rescue", "poca", {}),
    "sac": ("game:ball", "sac", {}),
    "sac, discrete with memory": ("game:corridor", "sac", {"network_settings": MEMORY}),
    "memory": ("game:corridor", "ppo", {"network_settings": MEMORY}),
    "pixels and a goal": ("game:grid", "ppo", {"network_settings": {"hidden_units": 16}}),
    "entities": ("game:entities", "ppo", {}),
    "self-play": ("game:duel", "ppo", {"self_play": {"save_steps": 300, "swap_steps": 200}}),
}


def weights(game: str, kind: str, settings: dict, steps: int) -> torch.Tensor:
    behavior = {
        "trainer_type": kind,
        "hyperparameters": OFF_POLICY if kind == "sac" else ON_POLICY,
        "network_settings": {"normalize": True, "hidden_units": 32},
        "max_steps": steps,
    }
    with tempfile.TemporaryDirectory() as folder:
        flags = {"seed": 1, "results_dir": folder, "torch_device": "cpu", "quiet": True}
        tiltyard.train({"default_settings": behavior | settings}, env=game, **flags)
        parts = torch.load(next(Path(folder).glob("*/*/checkpoint.pt")), weights_only=True)["parts"]
    tensors = (value for _, part in sorted(parts.items()) for _, value in sorted(part.items()))
    return torch.cat([each.flatten() for each in tensors if torch.is_tensor(each) and each.ndim])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true", help="store the results, to compare with")
    parser.add_argument("--file", type=Path, default=Path("build/seeded.pt"))
    args = parser.parse_args()
    results = {name: weights(*run, steps=2400) for name, run in RUNS.items()}
    if args.record:
        args.file.parent.mkdir(parents=True, exist_ok=True)
        torch.save({n: (weights(*RUNS[n], steps=0), end) for n, end in results.items()}, args.file)
        return 0
    differences = []
    for name, (start, end) in torch.load(args.file, weights_only=True).items():
        differences.append(float((results[name] - end).norm() / (end - start).norm()))
        print(f"{name:28}{differences[-1]:.1e}")
    return int(not all(each <= TOLERANCE for each in differences))


if __name__ == "__main__":
    sys.exit(main())
