"""What a game gives to `Academy.Instance.StatsRecorder`."""

from collections import defaultdict
from collections.abc import Mapping
from enum import Enum
from uuid import UUID

from tiltyard.envs.unity.protocol import channel_messages
from tiltyard.envs.unity.side_channels import IncomingMessage, SideChannel


class StatsAggregationMethod(Enum):
    """How the game wants a statistic's values combined."""

    AVERAGE = 0
    MOST_RECENT = 1
    SUM = 2
    HISTOGRAM = 3


StatList = list[tuple[float, StatsAggregationMethod]]
EnvironmentStats = Mapping[str, StatList]


class StatsSideChannel(SideChannel):
    def __init__(self) -> None:
        super().__init__(UUID(bytes_le=channel_messages.STATS))
        self.stats: EnvironmentStats = defaultdict(list)

    def on_message_received(self, msg: IncomingMessage) -> None:
        name, value, aggregation = channel_messages.read_stat(msg.buffer)
        self.stats[name].append((value, StatsAggregationMethod(aggregation)))

    def get_and_reset_stats(self) -> EnvironmentStats:
        """Every value of each statistic since the last call, oldest first."""
        stats, self.stats = self.stats, defaultdict(list)
        return stats
