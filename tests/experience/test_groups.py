import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tiltyard.envs.environment import Steps
from tiltyard.experience.rollouts import Rollouts
from tiltyard.experience.store import Layout
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

LAYOUT = Layout(BehaviorSpec((SensorSpec("agent and tick", (2,)),), ActionSpec()), with_groups=True)


class Crowd:
    """Agents 10 to 19 are group 1, 20 to 29 group 2, and those below 10 have none."""

    def __init__(self, horizon=100):
        self.rollouts, self._rows, self._tick = Rollouts(LAYOUT, 0, horizon), {}, 0

    def tick(self, waiting, ended=(), truncated=(), rewards=(), group_reward=0.0):
        ids = np.array([*ended, *truncated, *waiting])
        done = len(ids) - len(waiting)
        previous = [self._rows.pop(agent, 0) for agent in ids.tolist()]
        steps = Steps(
            done,
            ids,
            (np.array([[agent, self._tick] for agent in ids], "f4"),),
            np.array([dict(rewards).get(agent, 0) for agent in ids], "f4"),
            np.arange(len(ids)) < len(ended),
            group_id=ids // 10,
            group_reward=np.full(len(ids), group_reward, "f4"),
        )
        store = self.rollouts.experience
        rows, closed = store.append(np.array(previous), steps, np.zeros((len(ids), 0), "f4"), None)
        self._rows.update(zip(waiting, rows[done:].tolist(), strict=True))
        self.rollouts.add(closed, 0)
        self._tick += 1

    def learn(self):
        """By (agent, tick): its mates, its shared reward and whether it is worth nothing."""
        seen = {}
        for batch in self.rollouts.due():
            who = [tuple(each) for each in batch.rows.observations[0].int().tolist()]
            for row, mates in enumerate(batch.mates.tolist()):
                shared, final = batch.rows.group_reward[row], batch.rows.terminated[row]
                final = final & ~batch.outlived[row]
                seen[who[row]] = {who[m] for m in mates if m >= 0}, shared.item(), final.item()
        return seen


def test_a_member_that_dies_early_is_bootstrapped_from_the_survivors():
    crowd = Crowd()
    crowd.tick([10, 11, 12, 20, 1])
    crowd.tick([11, 12, 20], ended=[10, 1], rewards={10: -1, 11: 2, 12: 4, 20: 64, 1: 128})
    early = crowd.learn()
    crowd.tick([], ended=[11, 12], truncated=[20], rewards={11: 1}, group_reward=8)
    late = crowd.learn()

    assert early == {
        (10, 0): ({(11, 0), (12, 0)}, 0, False),
        (10, 1): ({(11, 1), (12, 1)}, 2 + 4, False),
        (1, 0): (set(), 0, False),
        (1, 1): (set(), 0, True),
    }
    # The dead member's first row was learned from already, yet is still there as a mate.
    assert late[11, 0] == ({(10, 0), (12, 0)}, 0, False)
    assert late[11, 1] == ({(12, 1)}, -1 + 4, False)
    assert late[11, 2] == ({(12, 2)}, 8, True)
    assert late[12, 2] == ({(11, 2)}, 8 + 1, True)
    assert late[20, 2] == (set(), 8, False)


def test_members_that_restart_at_once_do_not_keep_the_old_episode_alive():
    crowd = Crowd()
    crowd.tick([10, 11])
    crowd.tick([10, 11], ended=[10, 11])
    assert crowd.learn()[10, 1] == ({(11, 1)}, 0, True)


def test_a_member_on_another_rhythm_is_seen_as_it_last_was_and_its_rewards_add_up():
    crowd = Crowd()
    crowd.tick([10, 11])
    crowd.tick([11], rewards={11: 1})
    crowd.tick([11], rewards={11: 2})
    crowd.tick([10], rewards={10: 4})
    crowd.tick([], ended=[10, 11])
    seen = crowd.learn()
    assert seen[11, 2] == ({(10, 0)}, 0, False)
    assert seen[10, 3] == ({(11, 2)}, 1 + 2, False)
    assert seen[11, 4] == ({(10, 4)}, 4, True)


@given(st.lists(st.lists(st.sampled_from("aaawe"), min_size=6, max_size=6)), st.integers(1, 4))
def test_mates_are_the_living_members_latest_rows_and_nothing_leaks(script, horizon):
    crowd, latest, expected, seen = Crowd(horizon), {}, {}, {}
    agents, tick = [1, 10, 11, 12, 20, 21], 0
    for events in [*script, "e" * 6]:
        waiting, ended = ([a for a, e in zip(agents, events, strict=True) if e == k] for k in "ae")
        if waiting or ended:
            crowd.tick(waiting, ended)
            latest = {a: t for a, t in latest.items() if a not in ended} | dict.fromkeys(
                waiting, tick
            )
            for agent in waiting:
                mates = {(a, t) for a, t in latest.items() if a != agent and a // 10 == agent // 10}
                expected[agent, tick] = mates
            seen |= crowd.learn()
            tick += 1
    assert {key: seen[key][0] for key in expected} == expected
    assert crowd.rollouts.experience.rows_in_use == 0
