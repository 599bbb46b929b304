import numpy as np
import pytest
import torch

from tests.training.experts import Point, Pointer, aim, record_expert
from tests.training.synthetic import run
from tiltyard.experience.batches import Rows, Sequences
from tiltyard.experience.demonstrations import Demonstrations, ExpertSteps
from tiltyard.experience.expert_replay import ExpertReplay


def two_episodes():
    """They observe 1, 2, 3 and end at 4 for good; and 11, 12 and are cut off at 13."""
    seen = torch.tensor([1.0, 2, 3, 11, 12])[:, None]
    nothing, ended = torch.zeros(5, 0), torch.tensor([0, 0, 1, 0, 0]).bool()
    steps = ExpertSteps([seen], nothing.bool(), -seen, nothing.long(), ended)
    last = [torch.tensor([[4.0], [13.0]])]
    demonstrations = Demonstrations(steps, np.array([3, 2]), 10 * seen[:, 0], last)
    return ExpertReplay(demonstrations, np.random.default_rng(0))


def test_a_quarter_of_a_batch_becomes_the_experts_steps_with_what_followed_each():
    count, size = 200, 3 * 200

    def zeros(*width, dtype=torch.float32):
        return torch.zeros(size, *width, dtype=dtype)

    flags = zeros(dtype=torch.bool), zeros(0, dtype=torch.bool)
    actions = zeros(1), zeros(0, dtype=torch.long)
    rows = Rows([zeros(1)], zeros(), zeros(), *flags, *actions, zeros(0), zeros(0), zeros(0))
    batch = Sequences(rows, torch.ones(2 * count), np.zeros(count))
    assert two_episodes().mix_into(batch) == 50

    columns = rows.observations[0], rows.continuous[:count], rows.reward[count:]
    columns += rows.terminated[count:], batch.valid
    table = torch.cat([each.float().view(-1, count) for each in columns]).T
    assert not table[50:, :-2].any()
    assert set(map(tuple, table[:50].tolist())) == {
        # Three observations, the action, two rewards, two endings, and which steps are real.
        (1, 2, 3, -1, 10, 20, 0, 0, 1, 1),
        (2, 3, 4, -2, 20, 30, 0, 1, 1, 1),
        (3, 4, 4, -3, 30, 30, 1, 1, 1, 0),
        (11, 12, 13, -11, 110, 120, 0, 0, 1, 1),
        (12, 13, 13, -12, 120, 120, 0, 0, 1, 0),
    }


def test_the_size_of_returns_is_that_of_the_median_episode():
    assert two_episodes().return_size(0.5) == pytest.approx((35 + 170) / 2)


class Lock(Point):
    """Only the twelfth right answer in a row pays, and a wrong one ends the episode."""

    time_limit = 20

    def __init__(self, agents, rng):
        super().__init__(agents, rng)
        self._right = np.zeros(agents, int)

    def start(self, who, parameters):
        super().start(who, parameters)
        self._right[who] = 0

    def step(self, actions):
        is_right = super().step(actions)[0] > 0
        self._right += is_right
        return (self._right == 12).astype("f4"), ~is_right | (self._right == 12)


@pytest.mark.parametrize(("strength", "learns"), [(1, True), (0, False)])
def test_off_policy_auto_learns_a_rare_reward_from_the_experts_rewards(tmp_path, strength, learns):
    demo = record_expert(tmp_path / "lock.demo", aim(0, Lock), Pointer(1), 8)
    behavior = {
        "trainer_type": "auto",
        "hyperparameters": {"method": "off_policy", "exploration": 0, "steps_per_update": 4},
        "behavioral_cloning": {"demo_path": str(demo), "num_epoch": 0, "strength": strength},
    }
    loop = run(aim(1, Lock), tmp_path, {"behaviors": {"Aim": behavior}}, max_steps=2_500)
    assert (loop.trainers["Aim"].scores.shipped > 0.2) == learns
