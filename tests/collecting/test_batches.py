import numpy as np

from tiltyard.collecting.batches import BatchWriter, Played, Record, TickBatch, ticks_of
from tiltyard.envs.environment import PLAYER_SHIFT, Stat, Steps, Tick


def report(player, time, ended=0):
    """Two agents, of which the first may also end an episode. Its reward says when it was sent."""
    ids = np.array([0] * ended + [0, 1]) + (player << PLAYER_SHIFT)
    rewards = np.full(len(ids), time, np.float32)
    return Steps(ended, ids, (rewards[:, None],), rewards, np.arange(len(ids)) < ended)


def batch(*reports, departures=()):
    writer = BatchWriter()
    for index, steps in enumerate(reports):
        played = Played(Record(steps, [steps.agent_id]), departed=dict(departures).get(index, ()))
        writer.add(Tick({"A": steps}, [Stat("s", index)]), {"A": played})
    return writer.finish()


def test_players_of_all_collectors_share_ticks_and_each_keeps_its_order():
    first = batch(report(0, 1), report(0, 2, ended=1), report(1, 3), report(1, 4), report(0, 5))
    ticks = list(ticks_of([first, batch(report(2, 6), report(2, 7, ended=1))]))
    records = [tick.played["A"].decided for tick in ticks]
    assert [each.steps.reward.tolist() for each in records] == [
        [1, 1, 3, 3, 6, 6],
        [2, 7, 2, 2, 4, 4, 7, 7],
        [5, 5],
    ]
    assert [each.steps.ended for each in records] == [0, 2, 0]
    for steps, (ids,) in records:
        np.testing.assert_array_equal(ids, steps.agent_id)
        np.testing.assert_array_equal(steps.observations[0][:, 0], steps.reward)
        assert steps.terminated.sum() == steps.terminated[: steps.ended].sum() == steps.ended
    assert sum(len(tick.stats) for tick in ticks) == 7


def test_a_lost_player_departs_after_its_last_rows_and_before_its_new_ones():
    reports = report(0, 1), report(0, 2), report(1, 3), report(0, 4)
    ticks = [x.played["A"] for x in ticks_of([batch(*reports, departures={2: [0]})])]
    assert [(list(x.departed), x.decided.steps.reward.tolist()) for x in ticks] == [
        ([], [1, 1]),
        ([], [2, 2]),
        ([0], [3, 3, 4, 4]),
    ]


def test_a_behavior_without_a_policy_is_reported_once_with_every_collectors_agents():
    writer = BatchWriter()
    for time in (1, 2):
        writer.add(Tick({"New": report(0, time)}), {})
    (tick,) = ticks_of([writer.finish(), TickBatch({}, [], [], {"New": report(1, 3)})])
    assert (tick.steps["New"].reward.tolist(), tick.played) == ([2, 2, 3, 3], {})
