"""Recordings put together message by message, as Unity writes them."""

import numpy as np

from tiltyard.envs.unity.demos.format import Action, Header, Pair
from tiltyard.envs.unity.protocol import schema
from tiltyard.envs.unity.protocol.wire import varint


def floats(values, shape=None, **fields):
    values = np.asarray(values, "<f4")
    return {"shape": shape or values.shape, "float_data": {"data": values.tobytes()}, **fields}


def pair(*observations, continuous=(), discrete=(), deprecated=(), **record):
    """A bare number is an observation of one float."""
    observations = [each if isinstance(each, dict) else floats([each]) for each in observations]
    return Pair(
        record=schema.MESSAGES["AgentInfo"](
            observations=observations, **record
        ).SerializeToString(),
        action=Action(
            continuous=continuous, discrete=discrete, deprecated=deprecated
        ).SerializeToString(),
    )


def framed(message):
    return varint(message.ByteSize()) + message.SerializeToString()


def write_demo(path, pairs, continuous=0, branches=(), steps=None, **brain):
    header = Header(api_version=1, name="Test", steps=len(pairs) if steps is None else steps)
    sizes = {"num_continuous_actions": continuous, "discrete_branch_sizes": branches}
    brain = schema.MESSAGES["BrainParameters"](brain_name="Test?team=0", action_spec=sizes, **brain)
    body = b"".join(map(framed, [brain, *pairs]))
    path.write_bytes(framed(header).ljust(33, b"\0") + body + header.SerializeToString())
    return path


def two_episodes():
    """Observation n is answered with n / 10 and the choice n % 3. The second is interrupted."""
    return [
        pair(1, continuous=[0], discrete=[0]),
        pair(2, continuous=[0.1], discrete=[1], reward=0.5, action_mask=[True, False, False]),
        pair(3, continuous=[0.2], discrete=[2], reward=1, done=True),
        pair(4, continuous=[0], discrete=[0]),
        pair(5, continuous=[0.4], discrete=[1], reward=2, done=True, max_step_reached=True),
    ]
