"""The processor's arithmetic: each way to multiply, updates' share of its peak, and bfloat16.

The exit status is 1 if bfloat16 learns worse. docs/benchmarks.md has the method.
"""

import logging
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import torch
from harness.command_line import Parser
from harness.ranks import find_faults
from harness.reports import Report, spread, verdict
from harness.scoring import mean_return
from harness.updates import train
from harness.variants import example
from harness.workload import Workload, load_workloads
from torch.utils.flop_counter import FlopCounterMode

import tiltyard
from tiltyard.networks.ops import arithmetic
from tiltyard.training.updater import Updater

SHAPES = (256, 128, 128), (256, 256, 256), (2048, 512, 512)
UPDATE_BOUND = "joints", "ball-256", "camera", "teams", "gym-pendulum"
# Each stops while it is still improving, and has layers that are large enough to be rounded.
LEARNERS = {
    "PPO, ball, 256 units": example(
        "ball",
        {
            "max_steps": 40_000,
            "hyperparameters.batch_size": 256,
            "hyperparameters.buffer_size": 2048,
            "network_settings.hidden_units": 256,
        },
    ),
    "PPO, pixels": example("grid", {"max_steps": 20_000}),
    "SAC, Pendulum, 256 units": example(
        "pendulum",
        {
            "max_steps": 4_000,
            "hyperparameters.steps_per_update": 2,
            "network_settings.hidden_units": 256,
        },
    ),
}


def gigaflops(multiply: Callable[[], object], shape: tuple[int, int, int]) -> float:
    """Of the quickest call."""
    times, deadline = [], time.perf_counter() + 0.1
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        multiply()
        times.append(time.perf_counter() - start)
    return 2 * shape[0] * shape[1] * shape[2] / min(times) / 1e9


def products(shape: tuple[int, int, int], report: Report) -> None:
    rows, inputs, outputs = shape
    x, weight, bias = torch.randn(rows, inputs), torch.randn(outputs, inputs), torch.randn(outputs)
    rounding = arithmetic.Arithmetic(rounds_forward=arithmetic.has_bfloat16())
    ways = {
        "torch": lambda: torch.nn.functional.linear(x, weight, bias),
        "Tiltyard, float32": lambda: arithmetic.affine(x, weight, bias),
        "With bfloat16": lambda: arithmetic.affine(*arithmetic.operands(x, weight, rounding), bias),
    }
    rounds = [{name: gigaflops(way, shape) for name, way in ways.items()} for _ in range(5)]
    best = {name: max(each[name] for each in rounds) for name in ways}
    row = {"Product, in GFLOP/s": " by ".join(map(str, shape))}
    report.add({"shape": shape, **best}, [], row | {k: f"{v:.0f}" for k, v in best.items()})


def peak() -> float:
    """The best of a few large products, in the quickest format that the processor has."""
    form, size = torch.bfloat16 if arithmetic.has_bfloat16() else torch.float32, 1024
    x, weight = (torch.randn(size, size).to(form) for _ in range(2))
    ways = lambda: x.mm(weight), lambda: arithmetic.affine(x, weight, x[0])
    return max(gigaflops(way, (size,) * 3) for way in ways for _ in range(5))


def share_of_peak(workload: Workload, report: Report) -> None:
    counts: list[float] = []

    class Counted(Updater):
        def learn_if_due(self, step: int) -> None:
            learner, before = self._learner, self._learner.gradient_steps
            if counts or not learner.buffer.updates_due:
                return super().learn_if_due(step)
            # The counter knows torch's own products, and not oneDNN's.
            with (
                patch.object(arithmetic, "_onednn", lambda: None),
                FlopCounterMode(display=False) as counter,
            ):
                super().learn_if_due(step)
            return counts.append(counter.get_total_flops() / (learner.gradient_steps - before))

    before = peak()
    run = train(workload, {"device": "cpu"}, 1, Counted)  # which does not time the first update
    reached, most = counts[0] / run.milliseconds / 1e6, max(before, peak())
    row = {
        "Updates on one thread": workload.title,
        "Gradient step, ms": f"{run.milliseconds:.1f}",
        "GFLOP/s": f"{reached:.0f}",
        "Peak": f"{most:.0f}",
        "Share": f"{reached / most:.0%}",
    }
    report.add({"workload": workload.title, "gigaflops": reached, "peak": most}, [], row)


def score(config: dict[str, Any], seed: int, bfloat16: bool) -> float:
    config = config | {"torch_settings": {"device": "cpu", "bfloat16": bfloat16}}
    with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
        run = tiltyard.train(config, results_dir=folder, seed=seed, quiet=True)
        (result,) = run.behaviors.values()
        return mean_return(result.model, config["env_settings"]["env_path"], 100)


def learning(name: str, seeds: int, report: Report) -> None:
    exact, rounded = (
        [score(LEARNERS[name], seed + 1, is_on) for seed in range(seeds)] for is_on in (False, True)
    )
    faults = find_faults([-each for each in rounded], [-each for each in exact])
    faults += ["nothing was rounded"] * (exact == rounded)
    row = {
        "Score part of the way": name,
        "float32 (range)": spread(exact, ",.2f"),
        "bfloat16 (range)": spread(rounded, ",.2f"),
        "No worse beyond seed noise": verdict(faults),
    }
    report.add({"learner": name, "float32": exact, "bfloat16": rounded}, faults, row)


def main() -> int:
    parser = Parser("arithmetic", __doc__, ["products", "peak", "learning"])
    parser.add_count("--seeds", 5, "runs of each learner")
    args = parser.parse()
    logging.getLogger("tiltyard").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    report = Report(args.json)
    for shape in SHAPES if "products" in args.parts else ():
        products(shape, report)
    for name in UPDATE_BOUND if "peak" in args.parts else ():
        share_of_peak(load_workloads("speed")[name].scaled(args.scale), report)
    for name in LEARNERS if "learning" in args.parts else ():
        learning(name, args.seeds, report)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
