"""Making a behavior's updates as they fall due: at once, or on a thread while the game goes on."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch

from tiltyard.experience.columns import Index
from tiltyard.learners.learner import Metrics, Outcome
from tiltyard.training.assembly import Learning
from tiltyard.training.rollback import Rollback

_Result = tuple[Index, Outcome]  # with its batch's handoff rows

_NICENESS = 5  # enough to let a waking game in, and too little to starve while holding the GIL


class Updater:
    """`publish` is called whenever the weights have changed, with the updates' metrics.

    An update's remainder runs on a thread while the game goes on. It is taken up only before the
    next update or a save, never as soon as it is ready, so a seeded run still repeats exactly.
    """

    def __init__(
        self, behavior: str, learning: Learning, publish: Callable[[list[Metrics]], None]
    ) -> None:
        self._learning, self._publish = learning, publish
        self._device = next(learning.actor.parameters()).device
        self._rollback = Rollback(behavior, learning.parts())
        self._is_midway = False  # the weights may have changed, and have yet to be checked
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="learner")
        self._remainder: Future[Metrics] | None = None

    def keep_up(self, step: int) -> None:
        if self._learning.buffer.updates_owed:
            self.finish()
            self._is_midway = True
            self._conclude(self._update(self._learning.buffer.due(), step))

    def finish(self) -> None:
        """Leave the weights whole and finite, even if Ctrl-C has cut an update short."""
        if self._is_midway:
            self._wait_for_thread()
            done, self._remainder = self._remainder, None
            self._check([done.result()] if done else [])

    def _update(self, batches: Iterable[Any], step: int) -> Iterator[_Result]:
        """Touches only the learner's networks, and never the store."""
        learner, cloning = self._learning.learner, self._learning.cloning
        _use_threads(self._learning.threads)
        self._rollback.before_update(learner.gradient_steps)
        for batch in batches:
            outcome = learner.update(batch.to(self._device), step)
            if cloning:
                outcome.metrics.update(cloning.update(step))
            yield batch.handoff, outcome

    def _conclude(self, results: Iterable[_Result]) -> None:
        metrics, remainder = [], None
        for handoff, outcome in results:
            metrics.append(outcome.metrics)
            remainder = outcome.remainder
            if outcome.critic_memory is not None:
                memory = outcome.critic_memory.nan_to_num()  # a rollback does not reach the store
                self._learning.buffer.experience.set_critic_memory(handoff, memory)
        if self._check(metrics) and remainder:
            self._is_midway = True
            self._thread.submit(_give_way, self._learning.threads)
            self._remainder = self._thread.submit(remainder)

    def _check(self, metrics: list[Metrics]) -> bool:
        """Whether the weights are finite. If not, they are put back before being published."""
        stands = False
        try:
            stands = self._rollback.after_updates()
        finally:
            self._publish(metrics if stands else [])
            self._is_midway = False
        return stands

    def _wait_for_thread(self) -> None:
        self._thread.submit(int).result()  # comes after whatever was submitted before


class ThreadedUpdater(Updater):
    """Batches are copies, drawn on the caller's thread, so the store needs no lock.

    The game waits once the buffer owes `most_owed` updates beyond those under way. So the same
    updates are made as without the thread, and the acting policy is never far behind.
    """

    def __init__(
        self, behavior: str, learning: Learning, publish: Callable[[list[Metrics]], None]
    ) -> None:
        super().__init__(behavior, learning, publish)
        self._under_way: Future[list[_Result]] | None = None

    def keep_up(self, step: int) -> None:
        buffer = self._learning.buffer
        if self._under_way and self._under_way.done():
            self.finish()
        while buffer.updates_owed >= (buffer.most_owed if self._under_way else 1):
            self.finish()
            self._start(step)

    def finish(self) -> None:
        if self._is_midway:
            self._wait_for_thread()
            done, self._under_way = self._under_way, None
            self._conclude(results := done.result() if done else [])
            for handoff, _ in results:
                self._learning.buffer.experience.unpin(handoff)

    def _start(self, step: int) -> None:
        buffer, batches = self._learning.buffer, []
        for batch in buffer.due(buffer.most_owed):
            # Critic memories come back for these rows, which must not have been reused by then.
            buffer.experience.pin(batch.handoff)
            batches.append(batch)
        self._is_midway = True
        self._under_way = self._thread.submit(list, self._update(batches, step))


def _use_threads(count: int) -> None:
    """For torch's work on the calling thread."""
    if torch.get_num_threads() != count:  # setting it empties caches
        torch.set_num_threads(count)


def _give_way(threads: int) -> None:
    """Make the calling thread leave cores and priority to the game."""
    _use_threads(max(threads // 2, 1))
    if sys.platform == "linux":  # elsewhere a priority belongs to the whole process
        os.setpriority(os.PRIO_PROCESS, 0, os.getpriority(os.PRIO_PROCESS, os.getpid()) + _NICENESS)
