"""Stopping on request, but never in the middle of a save."""

import _thread
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Self

# Ctrl-C, a scheduler's request, a closed terminal, and Windows' Ctrl-Break.
STOP_SIGNALS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
    if hasattr(signal, name)
]


class Interrupts:
    """A request to stop raises KeyboardInterrupt, but only inside `with interrupts:`.

    One that arrives at any other time waits for the next such block.
    """

    def __init__(self) -> None:
        self._allowed = False
        self._requested: int | None = None  # the signal
        self._is_installed = False
        self._patience = 0.0  # seconds for which the present block may go on after a request
        self._timer: threading.Timer | None = None
        self.is_from_folder = False  # `tiltyard stop`, which ends the run and not the program

    def __enter__(self) -> None:
        self._allowed = True
        self._raise_if_due()

    def __exit__(self, *exception: object) -> None:
        self._allowed, self._patience = False, 0.0
        if self._timer:
            self._timer.cancel()

    def after(self, seconds: float) -> Self:
        """For a block that is better finished. A request ends it only if it lasts that much longer.

        A second request ends it at once.
        """
        self._patience = seconds
        return self

    def check(self) -> None:
        """Raise now, if there has been a request."""
        with self:
            pass

    @property
    def is_requested(self) -> bool:
        return self._requested is not None

    def request(self) -> None:
        """From another thread."""
        self._requested = self._requested or signal.SIGINT
        if self._allowed and self._is_installed:  # the main thread may be waiting for the game
            _thread.interrupt_main()

    def request_from_folder(self) -> None:
        self.is_from_folder = self.is_from_folder or not self._requested
        self.request()

    @contextmanager
    def installed(self) -> Iterator[None]:
        previous = {}
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                # nohup ignores SIGHUP so that a run outlives its terminal.
                if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:
                    previous[number] = signal.signal(number, self._handle)
        self._is_installed = bool(previous)
        try:
            yield
        finally:
            self._is_installed = False
            for number, handler in previous.items():
                signal.signal(number, handler)

    def pass_on(self) -> None:
        """Give any request to its usual handler, so that a loop over runs stops too."""
        if self._requested and not self.is_from_folder:
            signal.raise_signal(self._requested)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self._requested = self._requested or number
        self._raise_if_due()

    def _raise_if_due(self) -> None:
        if self._requested and self._allowed and self._patience:
            seconds, self._patience = self._patience, 0.0
            if self._is_installed:
                self._timer = threading.Timer(seconds, self.request)
                self._timer.start()
        elif self._requested and self._allowed:
            self._allowed = False
            raise KeyboardInterrupt
