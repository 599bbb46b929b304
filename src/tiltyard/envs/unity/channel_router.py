"""Routes side-channel messages to each player, and from players to their channels."""

import logging
from collections.abc import Mapping, Sequence
from uuid import UUID

from tiltyard.config.sections.parameters import Sampler
from tiltyard.config.sections.settings import EngineSettings
from tiltyard.envs.environment import Aggregation, Stat
from tiltyard.envs.unity.protocol import channel_messages, limits
from tiltyard.envs.unity.protocol.wire import ProtocolError
from tiltyard.envs.unity.side_channels import IncomingMessage, SideChannel
from tiltyard.errors import ConfigError

logger = logging.getLogger(__name__)

_UNKNOWN_CHANNELS_NAMED = 10


class UserChannels:
    """The side channels that a program has passed in."""

    def __init__(self, channels: Sequence[SideChannel]) -> None:
        self._channels = {channel.channel_id.bytes_le: channel for channel in channels}
        if len(self._channels) < len(channels):
            raise ConfigError("Two side channels have the same id. Give each its own.")
        self._unknown: set[bytes] = set()

    def __contains__(self, channel_id: bytes) -> bool:
        return channel_id in self._channels

    def take_queued(self) -> bytes:
        """Remove and return the messages that they have queued, as frames."""
        frames = []
        for channel_id, channel in self._channels.items():
            while channel.message_queue:
                frames.append(channel_messages.frame(channel_id, channel.message_queue.pop(0)))
        return b"".join(frames)

    def deliver(self, channel_id: bytes, payload: bytes) -> None:
        if channel_id in self._channels:
            self._channels[channel_id].on_message_received(IncomingMessage(payload))
        elif channel_id not in self._unknown and len(self._unknown) < _UNKNOWN_CHANNELS_NAMED:
            self._unknown.add(channel_id)
            more = " Any more will go unmentioned." * (
                len(self._unknown) == _UNKNOWN_CHANNELS_NAMED
            )
            logger.warning("Ignoring unknown side channel %s.%s", UUID(bytes_le=channel_id), more)


class ChannelRouter:
    def __init__(self, engine: EngineSettings, seed: int, channels: Sequence[SideChannel]) -> None:
        self._channels = UserChannels(channels)
        self._engine, self._seed = engine, seed
        self._parameters: dict[str, Sampler] = {}
        self._stats: list[Stat] = []
        self._stat_names: set[str] = set()
        self._has_ignored_a_stat = False

    def opening_frames(self, player: int) -> bytes:
        """The engine settings and parameters that a player is sent whenever it starts."""
        engine = channel_messages.engine_frames(self._engine)
        return engine + self.parameter_frames(self._parameters, player)

    def change_parameters(self, parameters: Mapping[str, Sampler]) -> dict[str, Sampler]:
        """Store parameters, and return the changed ones. Resending a sampler would restart it."""
        changed = {
            name: each for name, each in parameters.items() if self._parameters.get(name) != each
        }
        self._parameters.update(changed)
        return changed

    def parameter_frames(self, parameters: Mapping[str, Sampler], player: int) -> bytes:
        return b"".join(
            channel_messages.parameter_frame(name, sampler, run_seed=self._seed, player=player)
            for name, sampler in parameters.items()
        )

    def take_queued(self) -> bytes:
        """Remove and return the messages that the user's channels have queued for all players."""
        return self._channels.take_queued()

    def take_stats(self) -> list[Stat]:
        stats, self._stats = self._stats, []
        return stats

    def deliver(self, data: bytes, player: int) -> None:
        for channel_id, payload in channel_messages.split_frames(data):
            if channel_id == channel_messages.ANALYTICS:
                raise ProtocolError("it wrote to the analytics channel, where only a trainer may")
            if channel_id == channel_messages.STATS and channel_id not in self._channels:
                self._record_stat(channel_messages.read_stat(payload), player)
            else:
                self._channels.deliver(channel_id, payload)

    def _record_stat(self, stat: Stat, player: int) -> None:
        if player and stat.aggregation is Aggregation.MOST_RECENT:
            return  # it would flicker between players that disagree
        is_allowed = stat.name in self._stat_names or self._register_name(stat.name)
        if is_allowed and len(self._stats) < limits.SIDE_CHANNEL_MESSAGES:
            self._stats.append(stat)

    def _register_name(self, name: str) -> bool:
        """Accept a new name, within limits. Each becomes a chart, so many would fill memory."""
        if len(self._stat_names) < limits.STAT_NAMES and len(name) <= limits.STAT_NAME_LENGTH:
            self._stat_names.add(name)
            return True
        if not self._has_ignored_a_stat:
            self._has_ignored_a_stat = True
            logger.warning(
                "Ignoring the statistic %.80r and others like it: a game may use %d names, of up "
                "to %d characters. Keep ids and counters out of the names.",
                *(name, limits.STAT_NAMES, limits.STAT_NAME_LENGTH),
            )
        return False
