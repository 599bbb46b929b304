"""Numbers and names, as pages and messages show them."""

import json
import re
from collections.abc import Iterable
from typing import Any

# Control characters, marks that reverse the text around them, and what is no character at all.
_UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_DAY = 24 * 3600
_SUFFIXES = ((1e9, "B"), (1e6, "M"), (1e3, "k"))


def visible(text: str) -> str:
    return _UNSEEN.sub(lambda match: ascii(match[0])[1:-1], text)


def number(value: float) -> str:
    """Three significant figures, or all that come before the point."""
    if 999.5 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return _short_exponent(f"{value + 0.0:.3g}")


def compact(value: float, figures: int = 3) -> str:
    """Write a number briefly, as in 1.5M."""
    rounded = float(f"{value:.{figures}g}") + 0.0  # adding zero drops the sign of -0
    for size, suffix in _SUFFIXES:
        if max(size, 1e4) <= abs(rounded) < 1e12:
            return f"{rounded / size:.{figures}g}{suffix}"
    return _short_exponent(f"{rounded:.{max(figures, 4)}g}")


def duration(seconds: float) -> str:
    if seconds < 59.5:
        return f"{seconds:.{int(seconds < 9.95)}f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {rest} s"
    if seconds >= 2 * _DAY:
        return f"{seconds // _DAY:,.0f} days"
    return "{} h {} min".format(*divmod(round(seconds / 60), 60))


def setting(value: Any, figures: int = 6) -> str:
    """A value as one would write it in a config."""
    if isinstance(value, float):
        return _short_exponent(f"{value:.{figures}g}")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def ending(path: str, among: Iterable[str]) -> str:
    """The last key of a dotted path, or the whole path if another ends in the same key."""
    key = path.rpartition(".")[2]
    return key if sum(other.rpartition(".")[2] == key for other in among) == 1 else path


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def natural_order(name: str) -> list[str]:
    """A sort key that puts run-2 before run-10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split("([0-9]+)", name)]


def _short_exponent(text: str) -> str:
    return re.sub(r"e\+?(-?)0*", r"e\1", text)
