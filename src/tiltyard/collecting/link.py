"""The trainer's end of one collector. A thread talks to it, so that the trainer never has to."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Protocol

from tiltyard.collecting.orders import Order, Report, Share
from tiltyard.collecting.server import POLL_SECONDS, Reply, Server
from tiltyard.config.game_names import is_unity
from tiltyard.envs.workers.process import Worker, WorkerLost

_CLOSE_SECONDS = 5.0
_IMPORT_SECONDS = 60  # that loading torch may add to the first wait


class Process(Protocol):
    """A running `Server`. Its calls raise `WorkerLost` once it has died."""

    def ask(self, orders: Sequence[Order], /) -> Reply: ...

    def close(self) -> None: ...

    def kill(self) -> None:
        """From any thread."""


Starter = Callable[[Share, threading.Event], Process]  # the event cancels a wait for a machine


def start_here(share: Share, _: threading.Event) -> Process:
    return Worker({"share": share}, _patience(share) + _IMPORT_SECONDS, Server.__module__)


class Link:
    """It sets `arrival` whenever there is more to `take`."""

    def __init__(
        self,
        share: Share,
        start: Starter,
        on_log: Callable[[int, str], None],
        arrival: threading.Event,
    ) -> None:
        self.share, self._on_log, self._arrival = share, on_log, arrival
        self.round_trip = math.inf  # seconds, of the quickest exchange
        self._orders: SimpleQueue[Order | None] = SimpleQueue()
        self._reports: SimpleQueue[Report | Exception] = SimpleQueue()
        self._is_closing = threading.Event()
        self._process: Process | None = None
        self._thread = threading.Thread(target=self._run, args=[start], name="link", daemon=True)
        self._thread.start()

    @property
    def is_placed(self) -> bool:
        """Or else it is waiting for a machine."""
        return self._process is not None

    def post(self, order: Order) -> None:
        self._orders.put(order)

    def take(self) -> Report | None:
        """For the oldest order that has had none. It raises whatever ended the collector."""
        if self._reports.empty():
            return None
        if isinstance(report := self._reports.get(), Exception):
            self._reports.put(report)
            raise report
        return report

    def ask_to_quit(self) -> None:
        self._is_closing.set()
        self._orders.put(None)

    def close(self) -> None:
        self.ask_to_quit()
        try:
            self._thread.join(_CLOSE_SECONDS)
        finally:
            if self._process and self._thread.is_alive():
                self._process.kill()

    def _run(self, start: Starter) -> None:
        try:
            self._process = process = start(self.share, self._is_closing)
            try:
                self._exchange(process)
            except WorkerLost:
                process.kill()
                raise
            finally:
                process.close()
        except Exception as error:
            self._reports.put(error)
            self._arrival.set()

    def _exchange(self, process: Process) -> None:
        """It counts its own waits for a tick, so that a suspended machine is no time-out."""
        open_orders, ticks, waited, patience = 0, 0, -_IMPORT_SECONDS * 1.0, _patience(self.share)
        while True:
            waiting = max(self._orders.qsize(), int(not open_orders))
            orders = [each for _ in range(waiting) if (each := self._orders.get())]
            if self._is_closing.is_set():
                return
            start = time.perf_counter()
            reply = process.ask(orders)
            self.round_trip = min(self.round_trip, time.perf_counter() - start - reply.waited)
            for level, text in reply.log:
                self._on_log(level, text)
            for report in reply.reports:
                self._reports.put(report)
                self._arrival.set()
            open_orders += len(orders) - len(reply.reports)
            ticks, waited = reply.ticks, waited + POLL_SECONDS if reply.ticks == ticks else 0.0
            if waited > patience:
                raise WorkerLost(f"timed out after {patience:g} s")


def _patience(share: Share) -> float:
    """A collector has its own time-out for a player, and then starts another."""
    env = share.settings.env_settings
    return env.timeout_wait * (3 if is_unity(env.env_path) else 1)
