"""The `.demo` file: a header, the behavior's description, then pairs of a record and an action.

Each of those is a protobuf message after its length. Pair i holds observation i, the reward earned
on the way to it, and the action that *led to* it.
"""

from tiltyard.envs.unity.protocol import schema
from tiltyard.errors import TiltyardError

HEADER_BYTES = 33  # set aside, so that the header can be filled in last
API_VERSION = 1
# The name in our own recordings. Their float images are known to be channels first.
WRITER = "tiltyard/1"

_MESSAGES = schema.build_messages(
    {
        "Header": """1 api_version int32, 2 name string, 3 steps int32, 4 episodes int32,
            5 mean_reward float""",
        # Up to release 0.10 the file held bare records, which fields 4 and 10 give away.
        "Pair": "1 record bytes, 2 action bytes, 4 bare_actions bytes, 10 bare_id int32",
        "Action": "1 deprecated float[], 6 continuous float[], 7 discrete int32[]",
        "Mask": "11 forbidden bool[]",
        "Records": "1 records bytes[]",
    }
)
Header, Pair, Action, Mask, Records = _MESSAGES.values()


class DemoError(TiltyardError):
    """A demonstration cannot be read, or does not fit the behavior."""
