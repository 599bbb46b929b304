import json
from contextlib import ExitStack
from uuid import UUID

from tests.envs.unity.conftest import build  # noqa: F401
from tiltyard.collecting.opening import open_collectors
from tiltyard.config.loading import load_settings
from tiltyard.envs.environment import PLAYER_SHIFT
from tiltyard.envs.random_play import RandomPlay
from tiltyard.envs.unity.protocol.channel_messages import STATS
from tiltyard.envs.unity.side_channels import RawBytesChannel


def test_every_player_has_its_own_seed_and_talks_on_side_channels(build, tmp_path):  # noqa: F811
    plans = ["--plan", "play", "play"]
    settings = load_settings(env=build, env_args=plans, num_envs=2, collectors=2, seed=5)
    (channel := RawBytesChannel(UUID(bytes_le=STATS))).send_raw_data(b"for everyone")
    with ExitStack() as stack:
        game = open_collectors(settings, tmp_path, [channel], stack)
        game.reset()
        (steps,) = next(iter(RandomPlay(game))).steps.values()
    assert (steps.agent_id >> PLAYER_SHIFT).tolist() == [0, 0, 1, 1]
    assert len(channel.get_and_clear_received_messages()) == 4  # two from each
    for player in (0, 1):
        told = json.loads((tmp_path / f"Player-{player}.log").read_text().splitlines()[1])
        assert told["seed"] == 5 + player
        assert b"for everyone" in bytes.fromhex(told["side"])
