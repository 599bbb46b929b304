import numpy as np

from tests.envs.playing import discrete
from tiltyard.envs.environment import Steps
from tiltyard.wrappers.lockstep import Lockstep


def steps(ended, waiting):
    ids = np.array([*ended, *waiting])
    return Steps(len(ended), ids, (), np.float32(ids), np.zeros(len(ids), np.bool_))


class Script:
    """A player that lists its agents as Unity may: in any order, and ends ahead of decisions."""

    def __init__(self, first, *later):
        self.first, self.later = first, iter(later)

    def first_decision(self, behavior):
        return self.first

    def steps_of(self, behavior):
        return self.later

    def send(self, actions):
        self.sent = actions["A"].discrete.ravel().tolist()


def test_places_outlast_reordering_and_new_ids():
    player = Script(steps([], [6, 4, 5]), steps([4, 6], []), steps([6], [5, 9, 6]))
    lockstep = Lockstep(player, "A")
    assert lockstep.begin().agent_id.tolist() == [4, 5, 6]
    lockstep.send(discrete([40, 50, 60]))
    assert player.sent == [60, 40, 50]

    decisions, ends = lockstep.receive()
    assert decisions.agent_id.tolist() == [9, 5, 6]
    assert {place: last.agent_id.item() for place, last in ends.items()} == {0: 4, 2: 6}
    lockstep.send(discrete([90, 50, 60]))
    assert player.sent == [50, 90, 60]
