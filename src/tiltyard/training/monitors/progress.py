"""The live display of each behavior's reward, speed and time remaining."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from tiltyard.console import Terminal, printable
from tiltyard.training.monitors.speed import Speed
from tiltyard.training.results import BehaviorResult
from tiltyard.wording import duration


@contextmanager
def live_progress(
    terminal: Terminal | None,
) -> Iterator[Callable[[Sequence[BehaviorResult]], None]]:
    """Gives a function that redraws the display, if there is one."""
    speeds: dict[str, Speed] = defaultdict(Speed)

    def redraw(results: Sequence[BehaviorResult]) -> None:
        if live is None:
            return
        table = Table.grid(padding=(0, 2))
        for result in results:
            speed = speeds[result.name].at(time.monotonic(), result.steps)
            table.add_row(*_cells(result, speed or 0.0))
        live.update(table, refresh=True)

    with live_display(terminal) as live:
        yield redraw


def live_display(
    terminal: Terminal | None, draw: Callable[[], Table] | None = None
) -> AbstractContextManager[Live | None]:
    """There is none unless output is to a terminal. Given `draw`, it keeps itself up to date."""
    if terminal is None or not terminal.screen.is_interactive:
        return nullcontext()
    return Live(
        console=terminal.screen,
        get_renderable=draw,
        auto_refresh=draw is not None,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )


def _cells(result: BehaviorResult, speed: float) -> list[Text | ProgressBar]:
    reward = "none yet" if result.mean_reward is None else f"{result.mean_reward:.3f}"
    remaining = ""
    if result.max_steps is not None and speed:
        remaining = f"{duration(max(result.max_steps - result.steps, 0) / speed)} left"
    bar = ProgressBar(total=result.max_steps, completed=result.steps, width=12)
    texts = f"{result.steps:,} steps", f"reward {reward}", f"{speed:,.0f} steps/s", remaining
    return [Text(printable(result.name), "bold"), bar, *map(Text, texts)]
