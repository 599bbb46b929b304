"""A collector's process: it owns a share of the game, and plays the trainer's orders in turn."""

import threading
import time
import traceback
from collections.abc import Sequence
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, NamedTuple
from uuid import UUID

from tiltyard.collecting.batches import BatchWriter, TickBatch
from tiltyard.collecting.orders import Announcement, Order, Report, Share
from tiltyard.collecting.shares import open_share
from tiltyard.config.game_names import is_unity
from tiltyard.envs.environment import Environment, GameClosed, Tick
from tiltyard.envs.unity.analytics import UnityGame
from tiltyard.envs.unity.side_channels import RawBytesChannel
from tiltyard.envs.workers.channel import Channel, open_memory
from tiltyard.envs.workers.environment import with_own_ids
from tiltyard.envs.workers.process import WorkerLost
from tiltyard.envs.workers.worker import HeldLog
from tiltyard.errors import TiltyardError
from tiltyard.system.children import pipes_to_parent

if TYPE_CHECKING:
    from tiltyard.collecting.policies import Policies

POLL_SECONDS = 0.05


class Reply(NamedTuple):
    reports: list[Report | Exception]  # an exception is the last
    log: list[tuple[int, str]]
    ticks: int  # so far, which shows that the game has not hung
    waited: float = 0.0  # seconds, for a report


class Server:
    """One thread calls `run` and another `exchange`, so the game never waits for a message."""

    def __init__(self, share: Share) -> None:
        self._share, self._log = share, HeldLog()
        self._channels = {each: RawBytesChannel(each) for each in share.channels}
        self._orders: SimpleQueue[Order | None] = SimpleQueue()
        self._reports: SimpleQueue[Report | Exception] = SimpleQueue()
        self._ticks = self._steps = self._announced = 0
        self._last_reset: float = 0
        self._policies: Policies | None = None

    def exchange(self, orders: Sequence[Order]) -> Reply:
        """Take more orders, and wait a little for a report."""
        for order in orders:
            self._last_reset = max(self._last_reset, order.reset)
            self._orders.put(order)
        reports, start = [], time.perf_counter()
        with suppress(Empty):
            reports.append(self._reports.get(timeout=POLL_SECONDS))
        reports += [self._reports.get() for _ in range(self._reports.qsize())]
        return Reply(reports, self._log.take(), self._ticks, time.perf_counter() - start)

    def stop(self) -> None:
        self._last_reset = float("inf")
        self._orders.put(None)

    def run(self) -> None:
        try:
            with closing(open_share(self._share, [*self._channels.values()])) as game:
                from tiltyard.collecting import policies  # noqa: F401  torch loads as a build does

                reset = 0
                while order := self._orders.get():
                    reset = max(reset, order.reset)
                    self._pass_on(order, game)
                    self._steps, start = 0, time.perf_counter()
                    played = self._play(order, game, reset) if reset == self._last_reset else None
                    timing = 0 if order.reset else self._steps, time.perf_counter() - start
                    news = self._announcement(game), self._messages()
                    self._reports.put(Report(played, *news, *timing))
        except (TiltyardError, GameClosed) as error:
            self._reports.put(error)
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            self._reports.put(WorkerLost(f"raised {type(error).__name__}"))

    def _pass_on(self, order: Order, game: Environment) -> None:
        game.set_parameters(order.parameters)
        for channel, message in order.messages:
            self._channels[channel].send_raw_data(message)
        for event in order.analytics:
            assert isinstance(game, UnityGame)
            game.send_analytics(event)

    def _play(self, order: Order, game: Environment, reset: int) -> Tick | TickBatch:
        from tiltyard.collecting.policies import Policies

        if order.reset:
            self._policies = Policies(order.assigned, self._share, game) if order.assigned else None
            game.reset()
        elif not self._policies:
            game.send(order.actions)
        if not (policies := self._policies):
            return self._receive(game)

        policies.load(order)
        batch = BatchWriter()
        while not self._steps or (self._steps < order.steps and reset == self._last_reset):
            game.send(policies.act(tick := self._receive(game)))
            batch.add(tick, policies.take(tick))
        return batch.finish()

    def _receive(self, game: Environment) -> Tick:
        tick = game.receive()
        self._ticks += 1
        self._steps += max(sum(len(each) - each.ended for each in tick.steps.values()), 1)
        # Unity's ids already name their players.
        is_build = is_unity(self._share.settings.env_settings.env_path)
        return tick if is_build else with_own_ids(tick, self._share.number)

    def _announcement(self, game: Environment) -> Announcement | None:
        if len(game.specs) == self._announced:
            return None
        self._announced = len(specs := dict(game.specs))
        if not isinstance(game, UnityGame):
            return Announcement(specs, None, {})
        return Announcement(specs, game.package_version, {x: game.declarations(x) for x in specs})

    def _messages(self) -> list[tuple[UUID, bytes]]:
        channels = self._channels.items()
        return [(k, x) for k, each in channels for x in each.get_and_clear_received_messages()]


def main() -> None:
    """On this machine. The game has the main thread, which some need."""
    channel = Channel(*pipes_to_parent())
    arguments, handle = channel.receive()
    channel.memory, server = open_memory(handle), Server(**arguments)

    def answer() -> None:
        with suppress(EOFError, OSError):  # the trainer has ended, in whatever way
            while True:
                channel.send(server.exchange(channel.receive()))
        server.stop()

    (thread := threading.Thread(target=answer, name="orders", daemon=True)).start()
    server.run()
    thread.join()  # after an error, which has yet to be reported
