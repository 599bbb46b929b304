"""Playing a one-behavior environment with a scripted policy."""

from collections import defaultdict

import numpy as np

from tiltyard.envs.environment import Actions


def continuous(values):
    return Actions(np.array(values, np.float32), np.zeros((len(values), 0), np.int64))


def discrete(choices):
    rows = len(choices)
    return Actions(np.zeros((rows, 0), np.float32), np.array(choices, np.int64).reshape(rows, -1))


def random_policy(env):
    ((_, spec),) = env.specs.items()
    rng = np.random.default_rng(0)
    low, high = np.reshape(spec.actions.bounds or [(-1, 1)] * spec.actions.continuous, (-1, 2)).T
    edges = np.cumsum((0, *spec.actions.branches))

    def act(observations, mask):
        rows = len(observations[0])
        scores = rng.random((rows, edges[-1])) * (1 if mask is None else mask)
        choices = [branch.argmax(1) for branch in np.split(scores, edges[1:], axis=1)[:-1]]
        return Actions(
            rng.uniform(low, high, (rows, len(low))).astype(np.float32),
            np.array(choices, np.int64).reshape(-1, rows).T,
        )

    return act


def play(env, ticks, policy=None):
    """Reset, and yield that many `Steps`. The policy gets the waiting rows."""
    (behavior,) = env.specs
    policy = policy or random_policy(env)
    env.reset()
    for _ in range(ticks):
        steps = env.receive().steps[behavior]
        yield steps
        waiting = slice(steps.ended, None)
        seen = [column[waiting] for column in steps.observations]
        mask = None if steps.action_mask is None else steps.action_mask[waiting]
        env.send({behavior: policy(seen, mask)} if len(seen[0]) else {})


def first_returns(env, policy=None):
    """Each agent's first return. Later episodes would favour the short ones."""
    totals, finished = defaultdict(float), {}
    for steps in play(env, 10_000, policy):
        for row, agent in enumerate(steps.agent_id.tolist()):
            totals[agent] += float(steps.reward[row])
            if row < steps.ended:
                finished.setdefault(agent, totals[agent])
        if len(finished) == len(totals):
            return np.array(list(finished.values()))
    raise AssertionError("some episode never ended")
