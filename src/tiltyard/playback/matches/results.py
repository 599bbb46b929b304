"""What a match hands back, and the file in which a run keeps a tournament for its report."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import TypeAdapter

from tiltyard.runs import files
from tiltyard.runs.folder import RunFolder


@dataclass(frozen=True, kw_only=True)
class Pairing:
    """The games between two players, from the first one's side."""

    player: str
    opponent: str
    wins: int
    losses: int
    draws: int
    score: float | None  # the share of the points, with half of one for a draw
    interval: tuple[float, float]  # 95%, for the score
    swapped: bool  # False if each model fits only one side


@dataclass(frozen=True, kw_only=True)
class Rating:
    player: str
    rating: float  # on the Elo scale, around a mean of 1200
    interval: tuple[float, float]  # 95%


@dataclass(frozen=True, kw_only=True)
class MatchResult:
    """Its first five fields are over all the games of the first player."""

    wins: int
    losses: int
    draws: int
    score: float | None
    interval: tuple[float, float]
    pairings: tuple[Pairing, ...]
    ratings: tuple[Rating, ...]  # best first
    cycles: tuple[tuple[str, str, str], ...]  # each clearly beats the next, and the last the first
    capped: int  # games that were cut at `max_decisions`
    partial: bool
    seed: int

    def score_of(self, player: str, opponent: str) -> float | None:
        for each in self.pairings:
            if each.score is not None and {each.player, each.opponent} == {player, opponent}:
                return each.score if each.player == player else 1 - each.score
        return None


@dataclass(frozen=True, kw_only=True)
class Tournament(MatchResult):
    """A result with what it was about. Its file has paths relative to the run that keeps it."""

    played: float = 0.0  # when it began
    runs: tuple[Path, ...] = ()
    models: Mapping[str, tuple[Path, ...]] = field(default_factory=dict)  # by player

    def moved(self, move: Callable[[Path], Path]) -> "Tournament":
        models = {player: tuple(map(move, own)) for player, own in self.models.items()}
        return replace(self, runs=tuple(map(move, self.runs)), models=models)


def write_tournament(run: RunFolder, tournament: Tournament) -> None:
    def relative(path: Path) -> Path:
        with suppress(ValueError):  # on another drive
            return Path(os.path.relpath(path.resolve(), run.path.resolve()))
        return path.resolve()

    content = TypeAdapter(Tournament).dump_json(tournament.moved(relative), indent=2)
    files.write(run.tournament, content)


def read_tournament(run: RunFolder) -> Tournament | None:
    with suppress(OSError, ValueError):
        found = TypeAdapter(Tournament).validate_json(run.tournament.read_bytes())
        if not found.played:  # release 0.1.0 kept only the result
            found = replace(found, played=run.tournament.stat().st_mtime, runs=(Path(),))
        return found.moved(lambda path: (run.path / path).resolve())
    return None
