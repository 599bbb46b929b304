import numpy as np
import pytest

from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.training.budget import Budget, Plateau


def budget(time_used=0.0, **settings):
    return Budget(BehaviorSettings(trainer_type="auto", **settings), lambda: time_used)


def planned_end(curve, noise=1.0, plan=None, start=0):
    """For one episode in every 100 steps. Returns when the plan was made, and its end."""
    plan, random = plan or budget(), np.random.default_rng(0)
    for step in range(start + 1000, 4_000_000, 1000):
        plan.see_scores((curve(step) + noise * random.normal(size=10)).tolist())
        if end := plan.close_window(step, agents=4) and plan.plan_end(step):
            return step, end
    return None


def test_refinement_fills_the_second_half_of_the_steps_or_of_the_time():
    assert [budget(max_steps=100).anneal(x) for x in (0, 50, 75, 120)] == [0, 0, 0.5, 1]
    assert budget(time_used=0.9, max_steps=100).anneal(60) == pytest.approx(0.8)


def test_a_run_ends_once_it_has_been_flat_for_half_as_long_as_it_rose():
    plan = budget()
    noticed, end = planned_end(lambda step: min(step / 3000, 100), plan=plan)
    assert 425_000 < noticed < 560_000
    assert end == 1.3 * noticed
    assert [plan.anneal(x) for x in (noticed, (noticed + end) / 2, end)] == [0, 0.5, 1]
    assert (plan.is_spent(end - 1), plan.is_spent(end)) == (False, True)


def test_a_run_that_keeps_gaining_goes_on():
    assert planned_end(lambda step: step / 10_000) is None


def test_a_run_that_has_gained_nothing_yet_is_given_far_longer():
    assert 100_000 < planned_end(lambda step: 9 * (step > 5000))[0] < 130_000
    assert 1_000_000 < planned_end(lambda step: 0, noise=0)[0] < 1_200_000


def test_a_game_whose_episodes_never_end_is_judged_by_its_reward_for_each_step():
    plan = budget()
    for step in range(1000, 3_000_000, 1000):
        plan.see_rewards(min(step, 200_000), steps=1000, age=step / 4)
        if plan.close_window(step, agents=4) and plan.plan_end(step):
            break
    assert 290_000 < step < 390_000


def test_a_resumed_run_keeps_its_plan_unless_that_is_spent():
    first, second = budget(), budget()
    noticed, end = planned_end(lambda step: min(step / 1000, 50), plan=first)
    second.resume(first.state_dict(), noticed + 1)
    assert second.is_spent(end)
    second.resume(first.state_dict(), end)
    assert second.anneal(end) == 0
    assert planned_end(lambda step: 50, plan=second, start=end)[0] >= 1.5 * end


def test_a_refined_run_goes_back_to_exploring_slowly():
    plan = budget()
    plan.carry_on(1000, 1.0)
    assert [plan.anneal(step) for step in (1000, 1150, 1300)] == [1, 0.5, 0]


def test_a_resume_into_a_harder_game_is_not_held_to_the_old_plateau():
    first, second = budget(), budget()
    for step in range(1000, 140_000, 1000):
        first.see_scores([min(step / 500, 100), 0] * 10)
        assert not (first.close_window(step, agents=4) and first.plan_end(step))
    second.resume(first.state_dict(), step)
    rising = planned_end(lambda at: min(20 + (at - step) / 10_000, 45), plan=second, start=step)
    assert rising[0] > step + 250_000


def test_one_lucky_window_does_not_hide_a_slow_rise():
    def curve(step):
        return 0 if step < 20_000 else 50 if step < 24_000 else min(20 + step / 20_000, 45)

    assert planned_end(curve)[0] > 500_000


@pytest.mark.parametrize(("spread", "wait"), [(1, 500), (25, 500), (40, 800), (90, 1000)])
def test_the_wait_grows_with_the_spread_of_scores(spread, wait):
    plateau = Plateau(first=0, level=100, gained_at=1000, spread=spread)
    assert plateau.length(1000 + wait, patience=1) == pytest.approx(1)
