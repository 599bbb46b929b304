"""Making a behavior's updates as they fall due: at once, or on a thread while the game goes on."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch

from tiltyard.devices.choice import select
from tiltyard.experience.columns import CPU, Index
from tiltyard.learners.learner import Learner
from tiltyard.learners.types import Metrics, UpdateResult
from tiltyard.training.rollback import Rollback, is_finite

_Result = tuple[Index, UpdateResult]  # with its batch's bootstrap rows

_NICENESS = 5  # enough to let a waking game in, and too little to starve while holding the GIL


class Updater:
    """Makes each update at once, while the game waits.

    `on_weights` is called when the actor has changed, and `on_metrics` with each update's metrics.
    An update that was undone because of NaN or infinity is not reported.
    """

    def __init__(
        self,
        behavior: str,
        learner: Learner,
        on_weights: Callable[[], None],
        on_metrics: Callable[[Metrics], None],
    ) -> None:
        self._learner, self._on_weights, self._on_metrics = learner, on_weights, on_metrics
        self._rollback = Rollback(behavior, learner.parts(), learner.buffer.most_due > 1)
        self.updates = 0  # that were not undone
        self._is_midway = False  # the weights may have changed, and have yet to be checked

    def learn_if_due(self, step: int) -> None:
        if self._learner.buffer.updates_due:
            self._update_now(step)

    def before_acting(self) -> None:
        """Its weights are about to be used."""

    def finish(self) -> None:
        """Leave the weights whole and finite, even if Ctrl-C has cut an update short."""
        if self._is_midway:
            self._check()

    def close(self) -> None:
        """No more updates will follow."""
        self.finish()

    def _update_now(self, step: int) -> None:
        self.finish()
        self._is_midway = True
        self._conclude(self._update(self._learner.buffer.due(), step))

    def _update(self, batches: Iterable[Any], step: int) -> Iterator[_Result]:
        """Touches only the learner's networks, and never the store."""
        learner = self._learner
        _use_threads(learner.threads)
        select(learner.resources.device)
        self._rollback.before_update(learner.gradient_steps)
        for batch in batches:
            yield batch.bootstrap_rows, learner.update(batch.to(learner.resources.device), step)

    def _conclude(self, results: Iterable[_Result]) -> None:
        finished = []
        for bootstrap_rows, result in results:
            finished.append(result)
            if result.critic_memory is not None:
                memory = result.critic_memory.nan_to_num()  # a rollback does not reach the store
                self._learner.buffer.experience.set_critic_memory(bootstrap_rows, memory)
        if self._check():
            self.updates += len(finished)
            for result in finished:
                self._on_metrics(result.metrics)

    def _check(self) -> bool:
        """Whether the weights are finite. If not, they are put back before anyone acts on them."""
        try:
            return self._rollback.after_updates()
        finally:
            self._on_weights()
            self._is_midway = False


class QueueingUpdater(Updater):
    """For an accelerator, which works through an update while this process goes on.

    Checking the result means waiting for it, so that is put off until the weights are needed.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._queued: list[_Result] = []

    def learn_if_due(self, step: int) -> None:
        if self._learner.buffer.updates_due:
            self.finish()
            self._is_midway = True
            self._queued = list(self._update(self._learner.buffer.due(), step))

    def finish(self) -> None:
        if self._is_midway:
            queued, self._queued = self._queued, []
            self._conclude(queued)

    before_acting = finish


class DeferringUpdater(Updater):
    """Gives what the learner defers to a thread. The game waits only for the rest of the update.

    That part's metrics are reported with the next update, however soon it ends or a save waits for
    it. So they do not depend on the clock.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._thread = _Thread()
        self._under_way: Future[Metrics] | None = None
        self._unreported: Metrics = {}
        self._is_actor_new = False  # it may have changed, and has yet to be handed on
        self._learner.defer = self._start

    def learn_if_due(self, step: int) -> None:
        if self._learner.buffer.updates_due:
            self._report()
            self._is_actor_new = True
            self._update_now(step)

    def finish(self) -> None:
        if self._is_midway:
            self._conclude_deferred()

    def close(self) -> None:
        self._report()
        self._thread.shutdown()

    def _start(self, work: Callable[[], Metrics]) -> Metrics:
        self._thread.submit(_give_way, self._learner.threads)
        self._under_way = self._thread.submit(work)
        return {}

    def _check(self) -> bool:
        """The learner's own parts are still changing. They are left out, and an undoing waits."""
        changing, parts = self._learner.own_parts(), self._learner.parts()
        if not all(is_finite(parts[name].state_dict()) for name in parts.keys() - changing.keys()):
            return self._conclude_deferred()
        self._hand_on()
        return True

    def _conclude_deferred(self) -> bool:
        self._thread.wait()
        done, self._under_way = self._under_way, None
        metrics = done.result() if done else {}
        is_kept = False
        try:
            is_kept = self._rollback.after_updates()
        finally:
            if self._is_actor_new or not is_kept:
                self._hand_on()
            self._is_midway = False
        self._unreported = metrics if is_kept else {}
        return is_kept

    def _hand_on(self) -> None:
        self._on_weights()
        self._is_actor_new = False

    def _report(self) -> None:
        self.finish()
        metrics, self._unreported = self._unreported, {}
        self._on_metrics(metrics)


class ThreadedUpdater(Updater):
    """Batches are copies, drawn on the caller's thread, so the store needs no lock.

    The game waits once `most_due` updates are due beyond those under way. So the same
    updates are made as without the thread, and the acting policy is never far behind.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._thread = _Thread()
        self._under_way: Future[list[_Result]] | None = None

    def learn_if_due(self, step: int) -> None:
        buffer = self._learner.buffer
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
                self._learner.buffer.experience.unpin(bootstrap_rows)

    def close(self) -> None:
        self.finish()
        self._thread.shutdown()

    def _start(self, step: int) -> None:
        buffer, batches = self._learner.buffer, []
        for batch in buffer.due(buffer.most_due):
            # Critic memories come back for these rows, which must not have been reused by then.
            buffer.experience.pin(batch.bootstrap_rows)
            batches.append(batch)
        self._is_midway = True
        self._under_way = self._thread.submit(list, self._update(batches, step))


def updater_for(
    behavior: str,
    learner: Learner,
    on_weights: Callable[[], None],
    on_metrics: Callable[[Metrics], None],
) -> Updater:
    kind: type[Updater] = DeferringUpdater if learner.defers else Updater
    if learner.settings.threaded:
        kind = ThreadedUpdater
    elif learner.resources.device != CPU:
        kind = QueueingUpdater
    return kind(behavior, learner, on_weights, on_metrics)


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
