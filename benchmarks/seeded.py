"""Checks that a change to the code leaves seeded runs as they were.

Run it with --record before the change, and without it afterwards. The exit status is 1 if any run
differs by more than rounding. The runs make few updates, since each one amplifies the rounding of
those before it. The record holds for one machine only.
"""

import argparse
import contextlib
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import tiltyard

TOLERANCE = 1e-4  # of how far training moved a group of tensors
STEPS = 800
ON_POLICY = {"batch_size": 128, "buffer_size": 256, "num_epoch": 2}
OFF_POLICY = {"batch_size": 64, "steps_per_update": 40, "buffer_init_steps": 100}
TRAINERS = {
    "ppo": ("ppo", ON_POLICY),
    "poca": ("poca", ON_POLICY),
    "sac": ("sac", OFF_POLICY),
    # Given the method and the rate of updates, `auto` takes nothing from the clock.
    "auto-on": ("auto", ON_POLICY | {"method": "on_policy"}),
    "auto-off": ("auto", OFF_POLICY | {"method": "off_policy", "critic_units": 32}),
}
SMALL = {"hidden_units": 16}
MEMORY = {"network_settings": {"memory": {"sequence_length": 8, "memory_size": 16}}}
SELF_PLAY = {"self_play": {"save_steps": 200, "swap_steps": 100, "team_change": 400}}
SIGNAL = {"strength": 0.1, "network_settings": SMALL}
DEMO = "ball.demo"
# By what the run covers: the game, further settings, and the trainers.
CASES = {
    "continuous": ("game:ball", {}, TRAINERS),
    "discrete": ("gym:CartPole-v1", {}, ["ppo", "sac", "auto-on", "auto-off"]),
    "memory": ("game:corridor", MEMORY, ["ppo", "poca", "sac", "auto-on"]),
    "camera": ("game:grid", {"network_settings": SMALL}, ["ppo", "sac", "auto-on"]),
    "entities": ("game:entities", {}, ["ppo", "sac", "auto-on"]),
    "groups": ("game:rescue", {}, ["poca", "auto-on"]),
    "self-play": ("game:duel", SELF_PLAY, ["ppo", "poca", "auto-on"]),
    "rare-rewards": ("game:maze", {}, ["auto-on", "auto-off"]),
    "signals": (
        "game:ball",
        {"reward_signals": {"extrinsic": {}, "curiosity": SIGNAL, "rnd": SIGNAL}},
        ["ppo", "sac"],
    ),
    "imitation": (
        "game:ball",
        {
            "reward_signals": {"extrinsic": {}, "gail": SIGNAL | {"demo_path": DEMO}},
            "behavioral_cloning": {"demo_path": DEMO, "strength": 0.5},
        },
        ["ppo"],
    ),
}
RUNS = {f"{trainer}/{case}": (trainer, case) for case in CASES for trainer in CASES[case][2]}

Tensors = dict[str, Tensor]


def train(name: str, steps: int) -> Tensors:
    """Every number in the parts of the run's last checkpoint."""
    trainer, case = RUNS[name]
    (kind, hyperparameters), (game, settings, _) = TRAINERS[trainer], CASES[case]
    behavior = settings | {
        "trainer_type": kind,
        "hyperparameters": hyperparameters,
        "network_settings": {"normalize": True, "hidden_units": 32}
        | settings.get("network_settings", {}),
        "time_horizon": 16,
        "max_steps": steps,
    }
    flags = {"seed": 1, "torch_device": "cpu", "run_id": f"{trainer}-{case}-{steps}", "quiet": True}
    result = tiltyard.train({"default_settings": behavior}, env=game, **flags)
    (checkpoint,) = result.folder.glob("*/checkpoint.pt")
    return dict(numbers(torch.load(checkpoint, weights_only=True)["parts"]))


def numbers(state: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    for key, value in state.items():
        if isinstance(value, Mapping):
            yield from numbers(value, f"{prefix}{key}/")
        elif value is not None:
            yield prefix + key, torch.as_tensor(value, dtype=torch.float64).flatten()


def group(key: str) -> str:
    """Tensors of one scale, so that a normaliser's large sums cannot hide a change in weights.

    Adam's moments have groups too. They show a gradient of the wrong size, which its steps hide.
    """
    part, _, name = key.rpartition("/")
    return part if "optimizer/" in part or name.endswith(("weight", "bias")) else key


def compare(start: Tensors, then: Tensors, now: Tensors) -> tuple[float, str]:
    """The largest difference, as a share of how far training moved that group, and its place."""
    differences, moves = defaultdict(list), defaultdict(list)
    for key, old in then.items():
        if key not in now or now[key].shape != old.shape:
            return torch.inf, f"{key} is missing, or has another size"
        differences[group(key)].append(torch.where(now[key] == old, 0, now[key] - old))
        first = start[key] if start[key].shape == old.shape else 0  # a history grows
        moves[group(key)].append((old - first).nan_to_num())
    shares = {}
    for name, each in differences.items():
        difference = torch.cat(each).norm()
        share = difference / torch.cat(moves[name]).norm() if difference else difference
        shares[name] = float(share.nan_to_num(torch.inf, torch.inf))
    worst = max(shares, key=shares.__getitem__)
    return shares[worst], worst if shares[worst] else ""


def gradient_steps(tensors: Tensors) -> int:
    return max(int(each) for key, each in tensors.items() if key.endswith("optimizer/steps"))


def record(names: list[str]) -> dict[str, Any]:
    runs = {}
    for name in names:
        runs[name] = train(name, 0), train(name, STEPS)
        if not (steps := gradient_steps(runs[name][1])):
            sys.exit(f"{name} made no update, so there is nothing to compare.")
        print(f"{name:24}{steps:4} gradient steps", flush=True)
    return runs


def check(names: list[str], runs: Mapping[str, tuple[Tensors, Tensors]]) -> int:
    shares = {}
    for name in names:
        shares[name], place = compare(*runs[name], train(name, STEPS))
        verdict = "same" if shares[name] <= TOLERANCE else "DIFFERS"
        print(f"{name:24}{verdict:9}{shares[name]:7.1e}  {place}", flush=True)
    worst = max(shares, key=shares.__getitem__)
    print(f"The largest difference is {shares[worst]:.1e}, and the tolerance is {TOLERANCE:.0e}.")
    return int(shares[worst] > TOLERANCE)


def write_demo() -> bytes:
    """Kept in the record, so that both sides learn from the same one."""
    result = tiltyard.train(env="game:ball", max_steps=0, seed=1, run_id="expert", quiet=True)
    tiltyard.record(result.folder, DEMO, episodes=10, seed=1)
    return Path(DEMO).read_bytes()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD", help="only runs with it in their name")
    parser.add_argument("--record", action="store_true", help="store the results, to compare with")
    parser.add_argument("--file", type=Path, default=Path("build/seeded.pt"))
    args = parser.parse_args()
    names = [name for name in RUNS if any(word in name for word in args.words or [""])]
    if not names:
        parser.error(f"no run has such a name; they are {', '.join(RUNS)}")
    if args.record and args.words:
        parser.error("a record holds every run")
    if not (args.record or args.file.is_file()):
        parser.error(f"there is no {args.file}; make it with --record, before the change")
    print(f"Training with {Path(tiltyard.__file__).parent}")
    file = args.file.absolute()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        if args.record:
            file.parent.mkdir(parents=True, exist_ok=True)
            torch.save({"demo": write_demo(), "runs": record(names)}, file)
            return 0
        recorded = torch.load(file, weights_only=True)
        Path(DEMO).write_bytes(recorded["demo"])
        return check(names, recorded["runs"])


if __name__ == "__main__":
    sys.exit(main())
