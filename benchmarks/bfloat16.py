"""Checks that learners lose nothing by bfloat16. It needs a processor that has that format.

The exit status is 1 if one learns worse. benchmarks/README.md has the method.
"""

import logging
import sys
import tempfile
from typing import Any

import torch
from harness.command_line import Parser
from harness.ranks import find_faults
from harness.reports import Report, spread, verdict
from harness.scoring import mean_return
from harness.variants import example

import tiltyard

# Each stops while it is still improving, and has layers that are large enough to be rounded.
LEARNERS = {
    "ppo-ball": example(
        "ball",
        {
            "max_steps": 40_000,
            "hyperparameters.batch_size": 256,
            "hyperparameters.buffer_size": 2048,
            "network_settings.hidden_units": 256,
        },
    ),
    "ppo-pixels": example("grid", {"max_steps": 20_000}),
    "sac-pendulum": example(
        "pendulum",
        {
            "max_steps": 4_000,
            "hyperparameters.steps_per_update": 2,
            "network_settings.hidden_units": 256,
        },
    ),
}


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
    parser = Parser("bfloat16", __doc__, list(LEARNERS))
    parser.add_count("--seeds", 5, "runs of each learner")
    args = parser.parse()
    logging.getLogger("tiltyard").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    report = Report(args.json)
    for name in args.parts:
        learning(name, args.seeds, report)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
