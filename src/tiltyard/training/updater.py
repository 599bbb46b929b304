"""Making a behavior's updates as they fall due: at once, or on a thread while the game goes on."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch

from tiltyard.devices.choice import select
from tiltyard.experience.columns import CPU, Index
from tiltyard.learners.learner import Learner
from tiltyard.learners.types import Metrics, UpdateResult
from tiltyard.training.rollback import Rollback

_Result = tuple[Index, UpdateResult]  # with its batch's bootstrap rows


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
    kind: type[Updater] = Updater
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
