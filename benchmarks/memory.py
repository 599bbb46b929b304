"""Checks that a long run neither grows nor slows, while agents' ids keep changing.

The learning rate is 0, so episodes stay short. The exit status is 1 if the resident memory or the
CPU time per step, of the trainer and its collectors together, has risen by the end.
"""

import shlex
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from harness.command_line import Parser
from harness.reports import Report, verdict
from harness.summaries import follow

from tiltyard.system.machine import Usage, usage_of

PLAYER = "harness.renumbered"
SAMPLES, MOST_GROWTH, MOST_SLOWING = 100, 1.03, 1.15


class Part(NamedTuple):
    trainer_type: str
    hyperparameters: dict[str, Any]
    collectors: int = 0
    players: int = 1
    game: str = "game:ball"
    steps: int = 10_000_000


PARTS = {
    "ppo": Part("ppo", {"batch_size": 2048, "buffer_size": 20480, "num_epoch": 1}),
    "sac": Part("sac", {"batch_size": 64, "buffer_size": 200_000, "steps_per_update": 1000}),
    "collectors": Part("auto", {"method": "on_policy", "num_epoch": 1}, 2, 2),
    # With the collectors of 16 cores, and the rollouts of a run that is far advanced. Each tenth of
    # the run has equally many of them. Two passes keep as many older rollouts as four would.
    "cameras": Part(
        "auto", {"buffer_size": 8192, "num_epoch": 2}, 4, 14, "stand-in:camera", 30 * 8192
    ),
}


def watch(part: Part, steps: int) -> list[Usage]:
    """At each hundredth of the run."""
    behavior = {
        "trainer_type": part.trainer_type,
        "hyperparameters": part.hyperparameters | {"learning_rate": 0},
        "network_settings": {"normalize": True, "hidden_units": 64, "memory": None},
        "max_steps": steps + 5 * steps // SAMPLES,
        "summary_freq": steps // SAMPLES,
    }
    samples = []
    with tempfile.TemporaryDirectory() as folder:
        player, command = (
            Path(folder, "player"),
            shlex.join([sys.executable, "-m", PLAYER, part.game]),
        )
        player.write_text(f'#!/bin/sh\nexec {command} "$@"\n', encoding="utf-8")
        player.chmod(0o700)
        flags = f"--env={player}", f"--collectors={part.collectors}", f"--num-envs={part.players}"
        for summary in follow(behavior, [*flags, "--torch-device=cpu"]):
            if len(samples) < SAMPLES:
                own = [x for x in summary.trainer.children() if PLAYER not in x.cmdline()]
                samples.append(usage_of([summary.trainer, *own]))
    return samples


def main() -> int:
    args = Parser("memory", __doc__, PARTS).parse()
    report = Report(args.json)
    for part in args.parts:
        samples = watch(PARTS[part], steps := round(PARTS[part].steps * args.scale))
        tenths = samples[9:20], samples[-11:]
        sizes = [median(each.bytes for each in tenth) / 1e6 for tenth in tenths]
        costs = [(x[-1].cpu_seconds - x[0].cpu_seconds) / (steps / 10) * 1e6 for x in tenths]
        checks = {
            "grew": sizes[1] / sizes[0] > MOST_GROWTH,
            "slowed": costs[1] / costs[0] > MOST_SLOWING,
        }
        faults = [fault for fault, holds in checks.items() if holds]
        columns = "MB after a tenth", "At the end", "At most", "CPU µs a step, early", "Late"
        figures = *sizes, max(each.bytes for each in samples) / 1e6, *costs
        cells = {k: f"{x:,.1f}" for k, x in zip(columns, figures, strict=True)}
        row = {"Part": part, "Steps": f"{steps:,}", **cells, "Target": verdict(faults)}
        report.add({"part": part, "samples": samples}, faults, row)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
