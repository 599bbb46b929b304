"""Measures `auto` where there are many cores and a GPU: many players, Pong, and a cheap game.

The targets are for 16 cores and an H100. On a small machine, try the set-up with
--device cpu --players 2 --scale 0.2. README.md has the method.
"""

import math
import sys
from argparse import Namespace
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import torch
from harness.command_line import Parser
from harness.reports import Report, verdict
from harness.runs import TILTYARD, train
from harness.suite.catalog import GAMES
from harness.summaries import follow
from harness.workload import load_workloads

TICK_SECONDS, PLAY_SECONDS = 0.004, 20
PONG_SCORE, PONG_SECONDS = 18, 40
CHEAP_AGENTS, CHEAP_SPEED = 4096, 1_000_000


class Result(NamedTuple):
    workload: str
    measured: str
    target: str
    is_met: bool


def many_players(name: str, agents: int, target: float, args: Namespace) -> Result:
    limit = args.players * agents / TICK_SECONDS
    workload = load_workloads("collectors")[name]
    config = workload.config | {"torch_settings": {"device": args.device}}
    steps = round(limit * PLAY_SECONDS * args.scale)
    changes = {"copies": args.players, "step_delay": TICK_SECONDS, "steps": steps}
    run = train(TILTYARD, replace(workload, config=config, **changes), seed=1)
    return Result(
        f"{workload.title}, {args.players} players",
        f"{run.speed:,.0f} steps/s, {run.speed / limit:.0%}, in {run.memory / 2**20:,.0f} MiB",
        f"{target:.0%} of the players' limit",
        run.speed >= target * limit,
    )


def pong(args: Namespace) -> Result:
    """With no time limit, which `auto` would plan for."""
    flags = f"--env={GAMES['pong'].env}", f"--torch-device={args.device}"
    with closing(follow({"trainer_type": "auto"}, flags)) as summaries:
        for last in summaries:
            if last.reward >= PONG_SCORE or last.seconds > 3 * PONG_SECONDS * args.scale:
                break
    score = "No episode" if math.isnan(last.reward) else f"A score of {last.reward:.1f}"
    return Result(
        "Pong",
        f"{score} after {last.seconds:.0f} s and {last.step:,} steps",
        f"{PONG_SCORE} within {PONG_SECONDS} s",
        last.reward >= PONG_SCORE and last.seconds <= PONG_SECONDS,
    )


def cheap_game(args: Namespace) -> Result:
    """From its first summary on."""
    flags = "--env=game:ball", f"--torch-device={args.device}", "--env-args"
    behavior = {"trainer_type": "auto", "max_steps": 10**9, "summary_freq": 50 * CHEAP_AGENTS}
    with closing(follow(behavior, [*flags, f"agents={CHEAP_AGENTS}"])) as summaries:
        first = next(summaries)
        last = next(x for x in summaries if x.seconds - first.seconds > PLAY_SECONDS * args.scale)
    speed = (last.step - first.step) / (last.seconds - first.seconds)
    title = f"The ball game, {CHEAP_AGENTS:,} agents"
    return Result(title, f"{speed:,.0f} steps/s", f"{CHEAP_SPEED:,}", speed >= CHEAP_SPEED)


PARTS = {
    "vectors": partial(many_players, "joints", 10, 0.8),
    "cameras": partial(many_players, "cameras", 8, 0.6),
    "pong": pong,
    "cheap": cheap_game,
}


def main() -> int:
    parser = Parser("large_machine", __doc__, PARTS)
    parser.add_count("--players", 14, "players of a build")
    parser.add_argument("--device", default="cuda", help="for the learner (default: cuda)")
    args = parser.parse()
    if args.device.startswith("cuda") and not torch.cuda.is_available():
        parser.error("torch sees no CUDA device; give --device cpu to try the set-up")
    if "pong" in args.parts and not find_spec(module := GAMES["pong"].needs):
        parser.error(f"pong needs {module}; install benchmarks/requirements.txt with pip")
    report = Report(args.json)
    for name in args.parts:
        result = PARTS[name](args)
        faults = [] if result.is_met else ["too slow"]
        row = {"Workload": result.workload, "Measured": result.measured}
        figures = {"device": args.device, **result._asdict()}
        report.add(figures, faults, row | {"Target": f"{result.target}, {verdict(faults)}"})
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
