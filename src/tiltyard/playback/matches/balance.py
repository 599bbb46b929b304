"""How often each team wins, when one set of models plays them all."""

from collections import Counter
from collections.abc import Collection, Iterator

from tiltyard.acting.outcomes import Referee
from tiltyard.envs.environment import Environment
from tiltyard.playback.matches.games import Games
from tiltyard.playback.matches.pairing import play_games
from tiltyard.playback.matches.ratings import score_interval
from tiltyard.playback.playing import PolicyFor
from tiltyard.playback.scores import WinRate


class Balance:
    """Games are counted and judged as in a match."""

    def __init__(self, teams: Collection[int], games: int, cap: int, referee: Referee) -> None:
        self._teams, self._referee = sorted(teams), referee
        # Of two teams, one's losses are the other's wins.
        counted = self._teams if len(teams) > 2 else self._teams[:1]
        self._games = [Games(team, games, cap, referee) for team in counted]

    def play(self, game: Environment, policy_for: PolicyFor) -> None:
        for games in self._games:
            play_games(game, policy_for, games)

    def win_rates(self) -> Iterator[tuple[int, WinRate]]:
        for games in self._games:
            if not games.is_complete:
                continue
            outcomes = Counter(each or 0 for each in self._referee.outcomes(games.finished))
            yield games.team, _win_rate(outcomes[1], outcomes[-1], outcomes[0])
            if len(self._teams) == 2:
                yield self._teams[1], _win_rate(outcomes[-1], outcomes[1], outcomes[0])


def _win_rate(wins: int, losses: int, draws: int) -> WinRate:
    rate, interval = wins / (wins + losses + draws), score_interval(wins, losses + draws, 0)
    return WinRate(rate=rate, interval=interval, wins=wins, losses=losses, draws=draws)
