"""Making a behavior's updates as they fall due: at once, or on a thread while the game goes on."""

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


class Updater:
    """Makes each update at once, while the game waits.

    `on_weights` is called when the actor has changed, and `on_metrics` with metrics and the
    number of updates that they complete. One that was undone for NaN is not reported.
    """

    def __init__(
        self,
        behavior: str,
        learner: Learner,
        on_weights: Callable[[], None],
        on_metrics: Callable[[Metrics, int], None],
    ) -> None:
        self._learner, self._on_weights, self._on_metrics = learner, on_weights, on_metrics
        self._rollback = Rollback(behavior, learner.parts(), learner.buffer.most_due > 1)
        self._unchecked: list[Metrics] | None = None  # of updates that may have changed the weights

    def learn_if_due(self, step: int) -> None:
        if self._learner.buffer.updates_due:
            self.finish()
            self._unchecked = []
            self._keep(self._update(self._learner.buffer.due(), step))
            self._after_updates()

    def before_acting(self) -> None:
        self.finish()

    def finish(self) -> None:
        """Leave the weights whole and finite, even if Ctrl-C has cut an update short."""
        if (made := self._unchecked) is None:
            return
        try:
            is_kept = self._rollback.after_updates()
        finally:
            self._on_weights()
            self._unchecked = None
        for metrics in made if is_kept else ():
            self._on_metrics(metrics, 1)

    def discard(self) -> None:
        """Finish, and skip the updates that are due: their steps were played by other weights."""
        self.finish()
        for _ in self._learner.buffer.due():
            pass

    def close(self) -> None:
        """No more updates will follow."""
        self.finish()

    def _after_updates(self) -> None:
        # An accelerator works on while this process goes on, and a check would wait for it.
        if self._learner.resources.device == CPU:
            self.finish()

    def _update(self, batches: Iterable[Any], step: int) -> Iterator[_Result]:
        """Touches only the learner's networks, and never the store."""
        learner = self._learner
        if torch.get_num_threads() != learner.threads:  # setting it empties caches
            torch.set_num_threads(learner.threads)
        select(learner.resources.device)
        self._rollback.before_update(learner.gradient_steps)
        for batch in batches:
            yield batch.bootstrap_rows, learner.update(batch.to(learner.resources.device), step)

    def _keep(self, results: Iterable[_Result]) -> None:
        made = []
        for bootstrap_rows, (metrics, memory) in results:
            made.append(metrics)
            if memory is not None:  # a rollback does not reach the store
                self._learner.buffer.experience.set_critic_memory(
                    bootstrap_rows, memory.nan_to_num()
                )
        self._unchecked = made


class DeferringUpdater(Updater):
    """Gives what the learner defers to a thread. The game waits only for the rest of the update.

    That part's metrics are reported with the next update, however soon it ends or a save waits for
    it. So they do not depend on the clock.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._thread = ThreadPoolExecutor(1, "critic", torch.set_num_threads, (1,))
        self._under_way: Future[Metrics] | None = None
        self._unreported: Metrics = {}
        self._learner.defer = self._start

    def before_acting(self) -> None:
        """The critic may go on."""

    def finish(self) -> None:
        if self._unchecked is not None:
            self._thread.submit(int).result()  # which waits, even if Ctrl-C lost us the future
            super().finish()
        done, self._under_way = self._under_way, None
        if done and is_finite(metrics := done.result()):
            self._unreported = metrics

    def close(self) -> None:
        self.finish()
        self._on_metrics(self._unreported, 0)
        self._thread.shutdown()

    def _start(self, work: Callable[[], Metrics]) -> Metrics:
        self._under_way = self._thread.submit(work)
        earlier, self._unreported = self._unreported, {}
        return earlier

    def _after_updates(self) -> None:
        """The learner's own parts are still changing, so their check waits."""
        parts = self._learner.parts()
        if all(is_finite(parts[k].state_dict()) for k in parts.keys() - self._learner.own_parts()):
            self._on_weights()
            made, self._unchecked = self._unchecked, []
            for metrics in made or ():
                self._on_metrics(metrics, 1)
        else:
            self.finish()


class BackgroundUpdater(Updater):
    """Makes updates on a thread. Batches are copies, drawn beforehand, so the store needs no lock.

    The game waits once `most_due` updates are due beyond those under way. So the same
    updates are made as without the thread, and the acting policy is never far behind.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="learner")
        self._under_way: Future[list[_Result]] | None = None

    def learn_if_due(self, step: int) -> None:
        buffer = self._learner.buffer
        if self._under_way and self._under_way.done():
            self.finish()
        while buffer.updates_due >= (buffer.most_due if self._under_way else 1):
            self.finish()
            self._start(step)

    def before_acting(self) -> None:
        """The collector keeps the last weights that it was given."""

    def finish(self) -> None:
        if self._unchecked is not None:
            self._thread.submit(int).result()  # which waits, even if Ctrl-C lost us the future
            done, self._under_way = self._under_way, None
            self._keep(results := done.result() if done else [])
            super().finish()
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
        self._unchecked = []
        self._under_way = self._thread.submit(list, self._update(batches, step))


def updater_for(learner: Learner) -> type[Updater]:
    if learner.settings.threaded:
        return BackgroundUpdater
    return DeferringUpdater if learner.defers else Updater
