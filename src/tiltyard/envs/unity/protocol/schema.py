"""The messages of Unity's communicator protocol, built at import from a table.

Generated code would tie us to one protobuf release, and the default descriptor pool would clash
with `mlagents_envs`. The table has the same wire form as Unity's definitions, but is easier to
work with: enums are integers, maps are lists of entries (so their order is the sender's), and
packed floats are `bytes`, which NumPy reads and writes whole.
"""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

SERVICE = "communicator_objects.UnityToExternalProto"
METHOD = "Exchange"
METHOD_PATH = f"/{SERVICE}/{METHOD}"
COMMUNICATION_VERSION = "1.5.0"
EDITOR_PORT = 5004

STATUS_OK = 200
STATUS_CLOSING = 400
PNG = 1  # Observation.compression_type
GOAL_SIGNAL = 1  # Observation.observation_type
CONTINUOUS_SPACE = 1  # BrainParameters.vector_action_space_type_deprecated


class Command(IntEnum):
    STEP = 0
    RESET = 1
    QUIT = 2


# Each field is "number name type". `T[]` is repeated; `floats` is packed little-endian float32.
TABLE = {
    "UnityMessage": "1 header Header, 2 unity_output Output, 3 unity_input Input",
    "Header": "1 status int32, 2 message string",
    "Capabilities": """1 base_rl_capabilities bool, 2 concatenated_png_observations bool,
        3 compressed_channel_mapping bool, 4 hybrid_actions bool, 5 training_analytics bool,
        6 variable_length_observation bool, 7 multi_agent_groups bool""",
    # From the game
    "Output": "1 rl_output RLOutput, 2 rl_initialization_output InitializationOutput",
    "InitializationOutput": """1 name string, 2 communication_version string, 3 log_path string,
        5 brain_parameters BrainParameters[], 7 package_version string,
        8 capabilities Capabilities""",
    "BrainParameters": """3 vector_action_size_deprecated int32[],
        6 vector_action_space_type_deprecated int32, 7 brain_name string, 8 is_training bool,
        9 action_spec ActionSpec""",
    "ActionSpec": """1 num_continuous_actions int32, 2 num_discrete_actions int32,
        3 discrete_branch_sizes int32[]""",
    "RLOutput": "2 agent_infos AgentInfoEntry[], 3 side_channel bytes",
    "AgentInfoEntry": "1 key string, 2 value AgentInfoList",
    "AgentInfoList": "1 value AgentInfo[]",
    "AgentInfo": """7 reward float, 8 done bool, 9 max_step_reached bool, 10 id int32,
        11 action_mask bool[], 13 observations Observation[], 14 group_id int32,
        15 group_reward float""",
    "Observation": """1 shape int32[], 2 compression_type int32, 3 compressed_data bytes,
        4 float_data FloatData, 5 compressed_channel_mapping int32[],
        6 dimension_properties int32[], 7 observation_type int32, 8 name string""",
    "FloatData": "1 data floats",
    # From the trainer
    "Input": "1 rl_input RLInput, 2 rl_initialization_input InitializationInput",
    "InitializationInput": """1 seed int32, 2 communication_version string,
        3 package_version string, 4 capabilities Capabilities, 5 num_areas int32""",
    "RLInput": "1 agent_actions AgentActionEntry[], 4 command int32, 5 side_channel bytes",
    "AgentActionEntry": "1 key string, 2 value AgentActionList",
    "AgentActionList": "1 value AgentAction[]",
    "AgentAction": """1 vector_actions_deprecated floats, 6 continuous_actions floats,
        7 discrete_actions int32[]""",
}


def build_messages(table: Mapping[str, str], *, floats: str = "bytes") -> dict[str, Any]:
    """The table's message classes by name, in a pool of their own, with `floats` as that type."""
    field_type = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="unity.proto", syntax="proto3")
    for message_name, fields in table.items():
        message = file.message_type.add(name=message_name)
        for number, name, declared in map(str.split, fields.split(",")):
            declared = floats if declared == "floats" else declared
            kind = declared.removesuffix("[]")
            label = field_type.LABEL_OPTIONAL if kind == declared else field_type.LABEL_REPEATED
            field = message.field.add(name=name, number=int(number), label=label)
            if kind in table:
                field.type, field.type_name = field_type.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = field_type.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in table
    }


MESSAGES = build_messages(TABLE)
# Both sides of every call. Nested messages may be given as dicts: `UnityMessage(header={...})`.
UnityMessage = MESSAGES["UnityMessage"]
ALL_CAPABILITIES = {field.name: True for field in MESSAGES["Capabilities"].DESCRIPTOR.fields}
