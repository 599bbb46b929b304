"""What a match hands back, and the file in which a run keeps a tournament for its report."""

from contextlib import suppress
from dataclasses import dataclass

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


def write_tournament(run: RunFolder, result: MatchResult) -> None:
    files.write(run.tournament, TypeAdapter(MatchResult).dump_json(result, indent=2))


def read_tournament(run: RunFolder) -> MatchResult | None:
    with suppress(OSError, ValueError):
        return TypeAdapter(MatchResult).validate_json(run.tournament.read_bytes())
    return None
