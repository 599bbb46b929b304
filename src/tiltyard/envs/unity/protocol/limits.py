"""How much a game or a recording may ask of the trainer. docs/unity.md lists these."""

MESSAGE_BYTES = 1 << 30  # gRPC's own limit, 4 MiB, is a few dozen camera frames
DECODED_BYTES = 2 << 30  # one message's observations, with the masks and actions that go with them
BEHAVIORS = 1 << 12  # in one player, counting each team
AGENTS = 1 << 20  # in one list
SENSORS = 1 << 12  # of one agent
OBSERVATION_VALUES = 1 << 26  # more than twice a 4K frame
PNG_CHANNELS = 1 << 12
ACTIONS = 1 << 20  # continuous values plus discrete choices

SIDE_CHANNEL_MESSAGES = 1 << 20  # in one step
STAT_NAMES = 10_000
STAT_NAME_LENGTH = 1000

DEMO_BYTES = 16 << 30  # of one file, and of its contents once decoded
DEMO_STEPS = 10_000_000
