import numpy as np

from tiltyard.envs.environment import PLAYER_SHIFT
from tiltyard.training.judging.rounds import Round


def test_rounds_are_cut_at_the_same_point_however_the_players_reports_were_merged():
    def played(ticks):
        """Each player has one agent in one long episode, which is paid 1 at every step."""
        result = Round()
        for players in map(np.array, ticks):
            result.add(players << PLAYER_SHIFT, players, np.ones(len(players), "f4"))
            result.advance([players << PLAYER_SHIFT])
        return result

    together, apart = played([[0, 1]] * 12), played([[0], [0], [1]] * 10)
    assert (together.ticks, apart.ticks) == (12, 10)
    assert together.scores(10) == apart.scores(10) == [10, 10]
    assert together.blocks(10) == apart.blocks(10) == [20] * 10
    assert apart.scores() == [20, 10]
