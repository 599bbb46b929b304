"""One worker, as the trainer sees it."""

import subprocess
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from uuid import uuid4

from tiltyard.config.sections.parameters import Sampler
from tiltyard.envs.environment import Actions
from tiltyard.envs.unity.connection import watchdog
from tiltyard.envs.unity.connection.watchdog_client import watchdog_client
from tiltyard.envs.workers.channel import Channel, new_memory_handle, open_memory
from tiltyard.envs.workers.worker import Reply
from tiltyard.system.children import start_child
from tiltyard.system.machine import thread_limits

_CHECK_SECONDS, _EXIT_SECONDS = 0.25, 3.0


class WorkerLost(Exception):
    """Its message completes the sentence "It ..."."""


class Worker:
    """A process that runs `module`'s `main`. It is killed if a reply takes `timeout` seconds.

    Its first message has the `arguments`, which for the usual module are those of `open_local`.
    """

    def __init__(
        self, arguments: Mapping[str, Any], timeout: float, module: str = Reply.__module__
    ) -> None:
        self.timeout, self._mark = timeout, uuid4().hex
        self._wait: object = None  # a new object for each time that the trainer waits
        self.has_timed_out = False
        self._is_closed = threading.Event()
        self.owes_reply = False
        handle = new_memory_handle()
        watchdog_client.watch(self._mark)
        self._process = start_child(
            module,
            thread_limits(1) | {watchdog.MARK: self._mark},
            descriptors=[handle] if isinstance(handle, int) else [],
        )
        watchdog_client.watch(self._mark, self._process.pid)
        assert self._process.stdin
        assert self._process.stdout
        self._pipes = self._process.stdout, self._process.stdin
        self._channel = Channel(*self._pipes)
        self._send((dict(arguments), handle))
        self._channel.memory = open_memory(handle)
        threading.Thread(target=self._time_replies, name="worker-timeout", daemon=True).start()

    def request(
        self, parameters: Mapping[str, Sampler], actions: Mapping[str, Actions] | None
    ) -> None:
        """With no actions, it resets."""
        self.owes_reply = True
        self._send((parameters, actions))

    def ask(self, message: Any) -> Any:
        """Send a message, and wait for the reply."""
        self._send(message)
        return self.reply()

    def reply(self) -> Reply:
        self._wait, self.owes_reply = object(), False
        try:
            reply: Reply = self._channel.receive()
        except EOFError:
            if self.has_timed_out:
                raise WorkerLost(f"timed out after {self.timeout:g} s") from None
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_SECONDS)
            raise WorkerLost(f"exited with code {self._process.returncode}") from None
        finally:
            self._wait = None
        return reply

    def ask_to_quit(self) -> None:
        self._is_closed.set()
        for pipe in self._pipes:
            with suppress(OSError):
                pipe.close()

    def close(self) -> None:
        self.ask_to_quit()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_SECONDS)
        finally:
            self.kill()
            self._process.wait()
            watchdog_client.unwatch(self._mark)
            if self._channel.memory:
                self._channel.memory.close()

    def _send(self, message: Any) -> None:
        with suppress(OSError):  # it has died, which the next reply shows
            self._channel.send(message)

    def _time_replies(self) -> None:
        """By counting its own waits, so that a suspended machine is no time-out."""
        seen, waited = None, 0.0
        while not self._is_closed.wait(_CHECK_SECONDS):
            is_same = (wait := self._wait) is not None and wait is seen
            seen, waited = wait, (waited + _CHECK_SECONDS) * is_same
            if is_same and waited >= self.timeout:
                self.has_timed_out = True
                self.kill()

    def kill(self) -> None:
        watchdog.end({self._mark: self._process.pid})
        self._process.kill()
