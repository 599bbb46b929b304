"""Nested timers and gauges for a script's own code. Each thread has its own."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ParamSpec, TypeVar

from tiltyard.system.installation import explain_missing_names

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass
class TimerNode:
    total: float = 0.0
    count: int = 0
    children: dict[str, "TimerNode"] = field(default_factory=dict)

    def as_dict(self) -> dict[str, Any]:
        own = max(self.total - sum(each.total for each in self.children.values()), 0.0)
        children = {name: each.as_dict() for name, each in self.children.items()}
        summary = {"total": self.total, "count": self.count, "self": own}
        return summary | ({"children": children} if children else {})


class _Timers(threading.local):
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.start = time.perf_counter()
        self.open = [TimerNode(count=1)]
        self.gauges: dict[str, dict[str, float]] = {}
        self.metadata: dict[str, str] = {}


_timers = _Timers()


@contextmanager
def hierarchical_timer(name: str) -> Iterator[TimerNode]:
    path = _timers.open
    path.append(node := path[-1].children.setdefault(name, TimerNode()))
    start = time.perf_counter()
    try:
        yield node
    finally:
        node.total += time.perf_counter() - start
        node.count += 1
        path.pop()


def timed(func: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    return hierarchical_timer(func.__qualname__)(func)


def set_gauge(name: str, value: float) -> None:
    old = _timers.gauges.get(name, {"min": value, "max": value, "count": 0})
    extremes = {"min": min(old["min"], value), "max": max(old["max"], value)}
    _timers.gauges[name] = {"value": value, **extremes, "count": old["count"] + 1}


def add_metadata(key: str, value: str) -> None:
    _timers.metadata[key] = value


def get_timer_root() -> TimerNode:
    root = _timers.open[0]
    root.total = time.perf_counter() - _timers.start
    return root


def get_timer_tree() -> dict[str, Any]:
    notes = {"gauges": dict(_timers.gauges), "metadata": dict(_timers.metadata)}
    return {"name": "root", **notes, **get_timer_root().as_dict()}


def reset_timers() -> None:
    _timers.reset()


__getattr__ = explain_missing_names(
    __name__,
    ["GaugeNode", "TimerStack", "get_timer_stack_for_thread", "merge_gauges"],
    "Use hierarchical_timer, set_gauge and get_timer_tree.",
)
