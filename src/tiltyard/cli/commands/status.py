"""`tiltyard status`: say how runs are getting on."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from typing import Any

import tiltyard
from tiltyard.cli.flags import add_results_dir
from tiltyard.console import printable
from tiltyard.experiments.wording import aligned, as_score
from tiltyard.wording import counted, duration


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "run_id", nargs="?", metavar="RUN", help="a run, seeds or a search (default: all runs)"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_results_dir(parser)


def run(args: Namespace) -> int:
    found = tiltyard.status(args.run_id, results_dir=args.results_dir)
    if args.json:
        print(json.dumps(found, indent=2))
    else:
        print(printable("\n".join(_lines(**found)) or f"There is no run in {args.results_dir}."))
    return 0


def _lines(runs: list[dict[str, Any]], experiments: list[dict[str, Any]]) -> Iterator[str]:
    if runs:
        header = ("Run", "State", "Steps", "Score", "Steps/s", "Time left")
        yield aligned([header, *map(_cells, runs)])
    for each in experiments:
        left = f", with {counted(each['runs_left'], 'run')} to finish" * (each["runs_left"] > 0)
        time = "" if each["seconds_left"] is None else f" in about {duration(each['seconds_left'])}"
        title = "The winner" if each["state"] == "finished" else "The best so far"
        winner = f" {title} is {each['winner']}." if each["winner"] else ""
        yield f"{each['id']} ({each['kind']}): {each['state']}{left}{time}.{winner}"
    yield from (f"{each['id']}: {each['error']}" for each in (*runs, *experiments) if each["error"])


def _cells(run: Mapping[str, Any]) -> tuple[str, ...]:
    speed, left, budget = run["steps_per_second"], run["seconds_left"], run["max_steps"]
    return (
        run["id"],
        run["state"],
        f"{run['steps']:,}" + ("" if budget is None else f" of {budget:,}"),
        ", ".join(map(_score, run["behaviors"].values())) or "-",
        "-" if speed is None else f"{speed:,.0f}",
        "-" if left is None else duration(left),
    )


def _score(behavior: Mapping[str, Any]) -> str:
    """A score is a reward, unless it says otherwise."""
    score, measure = behavior["score"], behavior["measure"]
    return as_score(score) + f" ({measure})" * (score is not None and measure != "reward")
