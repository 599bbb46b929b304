"""Making a behavior's updates as they fall due: at once, or on a thread while the game goes on."""

import os
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

import torch

from tiltyard.experience.columns import Index
from tiltyard.learners.learner import Metrics, UpdateResult
from tiltyard.training.assembly import Learning
from tiltyard.training.rollback import Rollback

_Result = tuple[Index, UpdateResult]  # with its batch's bootstrap rows

_NICENESS = 5  # enough to let a waking game in, and too little to starve while holding the GIL


class Audience(Protocol):
    def take_up_weights(self) -> None:
        """The learner's actor has changed."""

    def note_metrics(self, metrics: Metrics) -> None:
        """Those of an update that stands."""


class Updater:
    """Makes each update at once, while the game waits."""

    def __init__(self, behavior: str, learning: Learning, audience: Audience) -> None:
        self._learning, self._audience = learning, audience
        self._device = next(learning.actor.parameters()).device
        self._rollback = Rollback(behavior, learning.parts(), learning.buffer.most_due > 1)
        self.updates = 0  # that were not undone
        self._is_midway = False  # the weights may have changed, and have yet to be checked

    def keep_up(self, step: int) -> None:
        if self._learning.buffer.updates_due:
            self._update_now(step)

    def finish(self) -> None:
        """Leave the weights whole and finite, even if Ctrl-C has cut an update short."""
        if self._is_midway:
            self._check()

    def close(self) -> None:
        """No more updates will follow."""
        self.finish()

    def _update_now(self, step: int) -> list[UpdateResult]:
        self.finish()
        self._is_midway = True
        return self._conclude(self._update(self._learning.buffer.due(), step))

    def _update(self, batches: Iterable[Any], step: int) -> Iterator[_Result]:
        """Touches only the learner's networks, and never the store."""
        learner, cloning = self._learning.learner, self._learning.cloning
        _use_threads(self._learning.threads)
        self._rollback.before_update(learner.gradient_steps)
        for batch in batches:
            outcome = learner.update(batch.to(self._device), step)
            if cloning:
                outcome.metrics.update(cloning.update(step))
            yield batch.bootstrap_rows, outcome

    def _conclude(self, results: Iterable[_Result]) -> list[UpdateResult]:
        """Returns the outcomes, or none if they were undone."""
        outcomes = []
        for bootstrap_rows, outcome in results:
            outcomes.append(outcome)
            if outcome.critic_memory is not None:
                memory = outcome.critic_memory.nan_to_num()  # a rollback does not reach the store
                self._learning.buffer.experience.set_critic_memory(bootstrap_rows, memory)
        if not self._check():
            return []
        self.updates += len(outcomes)
        for outcome in outcomes:
            self._audience.note_metrics(outcome.metrics)
        return outcomes

    def _check(self, *, is_actor_new: bool = True) -> bool:
        """Whether the weights are finite. If not, they are put back before anyone acts on them."""
        stands = False
        try:
            stands = self._rollback.after_updates()
        finally:
            if is_actor_new or not stands:
                self._audience.take_up_weights()
            self._is_midway = False
        return stands


class DeferringUpdater(Updater):
    """Leaves an update's remainder to a thread, while the game goes on.

    Its metrics are reported with the next update, however soon it ends or a save waits for it. So
    they do not depend on the clock.
    """

    def __init__(self, behavior: str, learning: Learning, audience: Audience) -> None:
        super().__init__(behavior, learning, audience)
        self._thread = _Thread()
        self._under_way: Future[Metrics] | None = None
        self._unreported: Metrics = {}

    def keep_up(self, step: int) -> None:
        if not self._learning.buffer.updates_due:
            return
        self._report()
        for outcome in self._update_now(step):  # one at most, since a rollout is one batch
            if outcome.remainder:
                self._is_midway = True
                self._thread.submit(_give_way, self._learning.threads)
                self._under_way = self._thread.submit(outcome.remainder)

    def finish(self) -> None:
        if self._is_midway:
            self._thread.wait()
            done, self._under_way = self._under_way, None
            metrics = done.result() if done else {}
            if self._check(is_actor_new=done is None):
                self._unreported = metrics

    def close(self) -> None:
        self._report()
        self._thread.shutdown()

    def _report(self) -> None:
        self.finish()
        metrics, self._unreported = self._unreported, {}
        self._audience.note_metrics(metrics)


class ThreadedUpdater(Updater):
    """Batches are copies, drawn on the caller's thread, so the store needs no lock.

    The game waits once the buffer owes `most_due` updates beyond those under way. So the same
    updates are made as without the thread, and the acting policy is never far behind.
    """

    def __init__(self, behavior: str, learning: Learning, audience: Audience) -> None:
        super().__init__(behavior, learning, audience)
        self._thread = _Thread()
        self._under_way: Future[list[_Result]] | None = None

    def keep_up(self, step: int) -> None:
        buffer = self._learning.buffer
        if self._under_way and self._under_way.done():
            self.finish()
        while buffer.updates_due >= (buffer.most_due if self._under_way else 1):
            self.finish()
            self._start(step)

    def finish(self) -> None:
        if self._is_midway:
            self._thread.wait()
            done, self._under_way = self._under_way, None
            self._conclude(results := done.result() if done else [])
            for bootstrap_rows, _ in results:
                self._learning.buffer.experience.unpin(bootstrap_rows)

    def close(self) -> None:
        self.finish()
        self._thread.shutdown()

    def _start(self, step: int) -> None:
        buffer, batches = self._learning.buffer, []
        for batch in buffer.due(buffer.most_due):
            # Critic memories come back for these rows, which must not have been reused by then.
            buffer.experience.pin(batch.bootstrap_rows)
            batches.append(batch)
        self._is_midway = True
        self._under_way = self._thread.submit(list, self._update(batches, step))


class _Thread(ThreadPoolExecutor):
    def __init__(self) -> None:
        super().__init__(1, thread_name_prefix="learner")

    def wait(self) -> None:
        """For all that was submitted, even if Ctrl-C lost us its future."""
        self.submit(int).result()


def _use_threads(count: int) -> None:
    """For torch's work on the calling thread."""
    if torch.get_num_threads() != count:  # setting it empties caches
        torch.set_num_threads(count)


def _give_way(threads: int) -> None:
    """Make the calling thread leave cores and priority to the game."""
    _use_threads(max(threads // 2, 1))
    if sys.platform == "linux":  # elsewhere a priority belongs to the whole process
        os.setpriority(os.PRIO_PROCESS, 0, os.getpriority(os.PRIO_PROCESS, os.getpid()) + _NICENESS)
