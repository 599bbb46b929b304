"""Checks play-testing: planted bugs are found, more than by random play, and no others.

The exit status is 1 if a target is missed. benchmarks/README.md has the method.
"""

import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch

from harness.auto.games import player
from harness.command_line import BUILD, Parser
from harness.reports import Report, verdict

import tiltyard
from tiltyard.playtesting.bugs import Bug
from tiltyard.playtesting.episodes import Episode, Wish
from tiltyard.playtesting.plans import Planner
from tiltyard.playtesting.search import Search
from tiltyard.playtesting.session import Session

FOUND, SECONDS = 0.9, 60


@dataclass(frozen=True)
class Game:
    env: Callable[[], str]
    steps: int  # of training, which is in the healthy game
    bugs: dict[str, str]  # for each, a pattern that its kind and message match
    healthy: list[str] = field(default_factory=list)
    planted: list[str] = field(default_factory=lambda: ["bugs=true"])


GAMES = {
    "platformer": Game(
        lambda: "gym:harness.planted:Platformer-v0",
        150_000,
        {
            "exception behind the boss": "game_error.*IndexError",
            "crash in the shop, with the sword": "game_error.*crashed",
            "hang in the doorway": "game_error.*hung",
            "NaN on the bridge": "not_finite",
            "fall from the last ledge": "out_of_bounds",
            "trap on the second ledge": "stuck",
            "coin that comes back": "reward_exploit",
        },
    ),
    "rover": Game(
        lambda: "gym:harness.planted:Rover-v0",
        250_000,
        {
            "exception on reversing at the finish": "game_error.*ValueError",
            "NaN on coasting in one zone": "not_finite",
            "wall that flings": "out_of_bounds",
            "mud by a wall": "stuck",
            "pad that keeps paying": "reward_exploit",
        },
    ),
    "wizards": Game(
        lambda: "pettingzoo:harness.planted.wizards",
        40_000,
        {
            "exception in a meteor on a full shield": "game_error.*KeyError",
            "NaN in a mirror at equal health": "not_finite",
            "healing from 1 overflows": "out_of_bounds",
            "deadlock at full mana": "stuck",
            "charging pays behind a full shield": "reward_exploit",
        },
    ),
    "vault": Game(
        lambda: str(player()),
        120_000,
        {
            "exception at the last lever": "game_error.*NullReference",
            "error logged in an alcove": "game_error.*spawn point",
            "crash beside the exit": "game_error.*crashed",
            "NaN at a switch": "not_finite",
            "hole in the floor": "out_of_bounds",
            "trap by a wall": "stuck",
            "gem that comes back": "reward_exploit",
        },
        ["--scene", "vault", "--agents", "16"],
        ["--scene", "vault-bugs", "--agents", "16"],
    ),
}


def trained(name: str, scale: float) -> Path:
    game, run = GAMES[name], BUILD / "playtest" / f"{name}-{scale:g}"
    if not any(run.glob("*.onnx")):
        where = {"results_dir": run.parent, "run_id": run.name, "force": True}
        steps = round(game.steps * scale)
        tiltyard.train(
            env=game.env(), env_args=game.healthy, max_steps=steps, seed=1, quiet=True, **where
        )
    return run


def matching(game: Game, said: list[str]) -> list[str]:
    return [name for name, words in game.bugs.items() if any(re.match(words, x) for x in said)]


def search(name: str, run: Path, seconds: float, seed: int) -> tuple[tiltyard.Playtest, list[str]]:
    """A play-test of the game with bugs, which stops once it has found them all."""
    game, usual = GAMES[name], Session.search

    def has_all(bugs: list[Bug]) -> bool:
        said = [f"{each.case.kind} {each.case.message}" for each in bugs]
        return len(matching(game, said)) == len(game.bugs)

    with patch.object(Session, "search", lambda *arguments: usual(*arguments, is_enough=has_all)):
        result = tiltyard.playtest(
            run, env_args=game.planted, time_limit=seconds, seed=seed, quiet=True
        )
    return result, matching(game, [f"{each.kind} {each.message}" for each in result.findings])


def at_random(self: Planner, episode: Episode, *, explores: bool) -> Iterator[Wish]:
    """The control has the same checks, and the agent's own play to say what is usual."""
    while True:
        yield self.draw(episode) if explores else None


def measure(name: str, seed: int, scale: float, parts: list[str]) -> dict[str, Any]:
    game, run, seconds = GAMES[name], trained(name, scale), SECONDS * scale
    figures: dict[str, Any] = {"game": name, "seed": seed, "planted": len(game.bugs)}
    if "search" in parts:
        result, found = search(name, run, seconds, seed)
        figures |= {
            "found": found,
            "findings": len(result.findings),
            "reproduced": sum(bool(each.reproduced) for each in result.findings),
            "steps": result.steps,
            "seconds": result.seconds,
        }
    if "random" in parts:
        with (
            patch.object(Planner, "plan", at_random),
            patch.object(Search, "target", lambda *_: None),
        ):
            result, found = search(name, run, seconds, seed)
        figures |= {"found_at_random": found, "random_steps": result.steps}
    if "healthy" in parts:
        result = tiltyard.playtest(run, time_limit=seconds, seed=seed, quiet=True)
        false = [f"{each.kind}: {each.message}" for each in result.findings]
        figures |= {"false": false, "healthy_steps": result.steps}
    return figures


def row(name: str, results: list[dict[str, Any]]) -> dict[str, str]:
    def total(key: str) -> float:
        return sum(len(x[key]) if isinstance(x[key], list) else x[key] for x in results)

    cells = {"Game": name, "Planted": str(total("planted"))}
    if "found" in results[0]:
        cells |= {"Found": str(total("found")), "Steps": f"{total('steps'):,}"}
        cells |= {"Seconds": f"{total('seconds'):.0f}"}
        cells |= {"Reproduced": f"{total('reproduced')} of {total('findings')}"}
    if "found_at_random" in results[0]:
        cells |= {"Found at random": str(total("found_at_random"))}
    if "false" in results[0]:
        cells |= {"Findings when healthy": str(total("false"))}
    return cells


def main() -> int:
    parser = Parser("playtest", __doc__, GAMES)
    plays = ["search", "random", "healthy"]
    parser.add_argument("--play", nargs="+", choices=plays, default=plays, help="default: all")
    parser.add_count("--seed", 1, "of the play-tests")
    args = parser.parse()
    report, results = Report(args.json), []
    for name in args.parts:
        results.append(figures := measure(name, args.seed, args.scale, args.play))
        print(figures, file=sys.stderr)
        report.add(figures, figures.get("false", []), row(name, [figures]))
    planted, found, at_random = (
        sum(each["planted"] for each in results),
        sum(len(each.get("found", ())) for each in results),
        sum(len(each.get("found_at_random", ())) for each in results),
    )
    checks = {"too few": found < FOUND * planted, "no more than at random": found <= at_random}
    faults = [fault for fault, is_so in checks.items() if is_so and "search" in args.play]
    report.add({}, faults, row(f"All ({verdict(faults)})", results))
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
