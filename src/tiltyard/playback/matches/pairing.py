"""The games between two players, each on every side that its models fit."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from tiltyard.acting.outcomes import Referee
from tiltyard.acting.policy import AnyPolicy
from tiltyard.acting.scripts import Script
from tiltyard.acting.teams import by_team
from tiltyard.envs.environment import Actions, Environment, Steps
from tiltyard.errors import GameError, RunError
from tiltyard.playback import playing
from tiltyard.playback.matches.games import Games
from tiltyard.playback.matches.ratings import score_interval
from tiltyard.playback.matches.results import Pairing
from tiltyard.playback.models import Policies
from tiltyard.specs import BehaviorSpec

_TICKS_FOR_RIVAL, _TICKS_FOR_MORE = 1_000, 50

Teams = Mapping[int, set[str]]  # the behaviors in each


def shown_teams(game: Environment, chance: Policies) -> Teams:
    """Plays at random for a moment, since in a turn-based game they show up one by one."""
    teams: dict[int, set[str]] = {}
    together = 0
    for tick, _ in islice(playing.play(game, chance), _TICKS_FOR_RIVAL):
        for name, steps in tick.steps.items():
            for team in {0} if steps.team is None else set(steps.team.tolist()):
                teams.setdefault(team, set()).add(name)
        if (together := together + (len(teams) > 1)) >= _TICKS_FOR_MORE:
            break
    return dict(sorted(teams.items()))


def find_teams(game: Environment, chance: Policies) -> Teams:
    if len(teams := shown_teams(game, chance)) < 2:
        raise GameError(
            "A match needs two teams, and this game has shown one. Give the sides different Team "
            "Ids (in PettingZoo, --env-args team.WHO=N), or compare models with tiltyard evaluate."
        )
    return teams


@dataclass(frozen=True)
class _Seating:
    """One player has one team, whose games are counted. The other player has all the rest."""

    team: int
    own: Policies
    others: Policies
    sign: int  # 1 if that team is the first player's

    def policies(self, team: int) -> Policies:
        return self.own if team == self.team else self.others

    def runner(self, name: str, spec: BehaviorSpec) -> playing.Runner:
        return _EachTeam(spec, lambda team: self.policies(team)(name, spec))


class Contest:
    """Its `result` holds whatever has been played, even after an interruption."""

    def __init__(
        self, first: Policies, second: Policies, names: tuple[str, str], referee: Referee
    ) -> None:
        self._referee = referee
        self._first, self._second, self._names = first, second, names
        self._played: list[tuple[int, Games]] = []
        self._is_swapped = True

    @property
    def capped(self) -> int:
        return sum(games.capped for _, games in self._played)

    def play(self, game: Environment, teams: Teams, episodes: int, cap: int) -> None:
        seatings = self._fitting(game, teams)
        for index, seating in enumerate(seatings):
            size = episodes // len(seatings) + (index < episodes % len(seatings))
            games = Games(seating.team, size, cap, self._referee)
            self._played.append((seating.sign, games))
            play_games(game, seating.runner, games)

    def result(self) -> Pairing:
        outcomes = Counter(
            sign * (outcome or 0)
            for sign, games in self._played
            for outcome in self._referee.outcomes(games.finished)
        )
        wins, losses, draws = outcomes[1], outcomes[-1], outcomes[0]
        return Pairing(
            player=self._names[0],
            opponent=self._names[1],
            wins=wins,
            losses=losses,
            draws=draws,
            score=share_of_points(wins, losses, draws),
            interval=score_interval(wins, losses, draws),
            swapped=self._is_swapped,
        )

    def _fitting(self, game: Environment, teams: Teams) -> list[_Seating]:
        seatings, misfits = [], []
        for seating in self._seatings(teams):
            try:
                for team, names in teams.items():
                    for name in names:
                        seating.policies(team)(name, game.specs[name])
            except RunError as error:
                misfits.append(error)
            else:
                seatings.append(seating)
        if not seatings:
            raise misfits[0]
        self._is_swapped = not misfits
        return seatings

    def _seatings(self, teams: Teams) -> Iterator[_Seating]:
        """Both players have each team that is counted, so what its rewards favour cancels out."""
        for team in islice(teams, None if len(teams) > 2 else 1):
            yield _Seating(team, self._first, self._second, 1)
            yield _Seating(team, self._second, self._first, -1)


def share_of_points(wins: int, losses: int, draws: int) -> float | None:
    return (wins + draws / 2) / total if (total := wins + losses + draws) else None


def play_games(game: Environment, policy_for: playing.PolicyFor, games: Games) -> None:
    while not games.is_complete:
        games.restart()
        _play_until_reset(game, policy_for, games)


def _play_until_reset(game: Environment, policy_for: playing.PolicyFor, games: Games) -> None:
    idle = 0
    for tick, _ in playing.play(game, policy_for):
        games.add(tick)
        if games.is_complete or games.needs_reset:
            return
        if (idle := (idle + 1) * games.is_waiting) > playing.PATIENCE:
            raise GameError(
                f"Team {games.team} has begun no episode in {playing.PATIENCE:,} steps of the "
                "game. Check that its agents play in every game."
            )


class _EachTeam:
    def __init__(self, spec: BehaviorSpec, policy_of: Callable[[int], AnyPolicy | Script]) -> None:
        self._actions, self._policy_of = spec.actions, policy_of
        self._runners: dict[int, playing.Runner] = {}

    def answer(self, steps: Steps) -> Actions | None:
        actions = by_team(steps, self._actions, self._answer)
        return actions if len(steps) > steps.ended else None

    def forget(self, player: int | None) -> None:
        for runner in self._runners.values():
            runner.forget(player)

    def _answer(self, team: int, steps: Steps) -> Actions | None:
        if team not in self._runners:
            self._runners[team] = playing.OnePolicy(self._policy_of(team))
        return self._runners[team].answer(steps)
