"""Runs `tiltyard` with a stopwatch."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tiltyard.cli.main import main
from tiltyard.training import launch

from .stopwatch import Stopwatch


def add_stopwatch() -> None:
    """It is consulted while the game awaits an answer, so that no play happens off the clock."""
    from tiltyard.training.monitors.saver import _exported
    from tiltyard.training.trainer import Trainer

    stopwatch = Stopwatch.from_environment()
    act, stop_learning = Trainer.act, Trainer.stop_learning

    def hand_in(trainer: Trainer) -> None:
        checkpoint = trainer.checkpoint()  # on the clock, since it waits for learning in a thread
        stopwatch.hand_in(trainer.step, lambda path: path.write_bytes(_exported(checkpoint)))

    def hand_in_and_act(self: Trainer, steps):
        if stopwatch.is_due(self.step):
            hand_in(self)
        if stopwatch.is_over:
            raise KeyboardInterrupt
        return act(self, steps)

    def stop_and_hand_in(self: Trainer) -> None:
        stop_learning(self)
        if not stopwatch.is_over:  # it has stopped by itself
            hand_in(self)

    Trainer.act, Trainer.stop_learning = hand_in_and_act, stop_and_hand_in


@contextmanager
def _importing_with_stopwatch(importing=launch.passive_threads) -> Iterator[None]:
    """Tiltyard loads torch while the game starts. Adding the stopwatch sooner would undo that."""
    with importing():
        yield
    add_stopwatch()


if __name__ == "__main__":
    launch.passive_threads = _importing_with_stopwatch
    sys.exit(main())
