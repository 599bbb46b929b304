import numpy as np
import pytest
import torch

from tests.learners.harness import first_batch, make_trainer
from tiltyard.learners.auto.recent import PaidRollout, Reweighted
from tiltyard.learners.critics import Estimates

GAMMA, LAMBD = 0.9, 0.8


def test_returns_are_the_sums_of_v_trace():
    """Equation 1 of Espeholt et al. 2018, with their remark 2 for lambda, term by term."""
    rollout, random = first_batch(make_trainer("auto")), np.random.default_rng(0)
    steps, then = rollout.steps, rollout.successor.numpy()
    reward, value = random.normal(size=steps), random.normal(size=len(rollout.rows))
    weight, continues = random.uniform(0, 2, steps), 1.0 - rollout.rows.terminated.numpy()[then]
    rho = np.minimum(weight, 1)
    errors = reward + GAMMA * continues * value[then] - value[:steps]
    ends = np.repeat(np.cumsum(rollout.lengths), rollout.lengths)
    corrections = np.array(
        [
            sum(
                (GAMMA * LAMBD) ** (t - s) * rho[s:t].prod() * rho[t] * errors[t]
                for t in range(s, ends[s])
            )
            for s in range(steps)
        ]
    )
    later = np.where(np.arange(steps) + 1 < ends, np.roll(corrections, -1), 0)

    reward, continues, values, weight = (
        torch.from_numpy(each)[:, None] for each in (reward, continues, value, weight)
    )
    seen = Reweighted(PaidRollout(rollout, reward, continues), rollout, None, None, weight)
    found = seen.returns(Estimates(values, values, None), torch.tensor([GAMMA]), LAMBD)
    assert rollout.lengths.max() > 3
    assert found.for_critic[:, 0].tolist() == pytest.approx(value[:steps] + corrections, abs=1e-6)
    advantages = errors + GAMMA * LAMBD * later
    assert found.advantages[:, 0].tolist() == pytest.approx(
        advantages - advantages.mean(), abs=1e-6
    )
