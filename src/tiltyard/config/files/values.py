"""Types for single settings, which accept a value however people spell it."""

import math
import os
import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import BeforeValidator, Field

from tiltyard.config.ranges import Possible, Usual

TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
ENDLESS = 10**15  # steps: thirty years of a million a second, and still exact as a float
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
# To YAML 1.1, and so to ML-Agents, 1:30 is 90.
_BASE_60 = re.compile(r"(?P<sign>[-+]?)(?P<places>\d[\d_]{0,20}(:[0-5]?\d){1,5}(\.[\d_]*)?)")


def is_null(value: object) -> bool:
    """Whether this is YAML's null, or Python's spelling of it, or nothing at all."""
    return value is None or (isinstance(value, str) and value.lower() in ("", "none", "null"))


def read_number(value: object) -> float:
    """A number from a number or from its text. Integers stay exact."""
    if isinstance(value, int | float):
        return value
    if is_null(value):
        raise ValueError("has no value. Give it a number, or remove it.")
    text = str(value).strip().replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(r"[-+]?\.?\d[\d_.]*", text):  # YAML 1.1 allows underscores anywhere
        text = text.replace("_", "")
    if match := _BASE_60.fullmatch(text):
        sign = -1 if match["sign"] == "-" else 1
        places = map(read_number, reversed(match["places"].split(":")))
        return sign * sum(each * 60**power for power, each in enumerate(places))
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    if re.fullmatch(r"[-+]?\d[\d.,'\s]*(e[-+]?\d+)?", text, re.IGNORECASE):
        raise ValueError(
            f"must be a number, not {brief(value)}. Use a point for decimals and no separator "
            "for thousands, as in 0.99 and 500000."
        )
    raise ValueError(f"must be a number, not {brief(value)}.")


def brief(value: object) -> str:
    """A value as an error message shows it."""
    if isinstance(value, dict):
        return "a section"
    text = "empty" if value is None else repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def _finite(value: object) -> float:
    number = read_number(value)
    if not abs(number) < 1e308:  # NaN fails this too
        raise ValueError(f"must be a finite number, not {brief(value)}.")
    return number


def _whole(value: object) -> int:
    return math.trunc(_finite(value))


def _whole_or_endless(value: object) -> int:
    is_endless = str(value).strip().lower().lstrip("+.") in ("inf", "infinity")
    return ENDLESS if is_endless else _whole(value)


def read_seconds(value: object) -> float:
    match = re.fullmatch(r"([^:]+?)\s*([smhd]?)", str(value).strip().lower())  # 1:30 is unclear
    try:
        if match:
            return _finite(match[1]) * _SECONDS[match[2]]
    except ValueError:
        pass
    raise ValueError(f"must be a duration such as 90s, 30m, 1.5h or 2d, not {brief(value)}.")


def is_on(value: object) -> bool:
    """Whether a switch is on. Quoted "false" is off."""
    if is_null(value):
        return False
    try:
        word = str(value).strip().lower()
        return TRUTH[word] if word in TRUTH else bool(read_number(value))
    except ValueError:
        raise ValueError(f"must be true or false, not {brief(value)}.") from None


def _text(value: object) -> str:
    if not isinstance(value, str | int | float | os.PathLike):
        raise ValueError(f"must be text, not {brief(value)}.")
    if "\0" in str(value):
        raise ValueError("contains a null character. Remove it.")
    return str(value)


def _lowercase(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


@dataclass(frozen=True)
class OneOf:
    pattern: str
    choices: str

    def __call__(self, value: object) -> str:
        word = str(value).strip().lower()
        if not re.fullmatch(self.pattern, word):
            raise ValueError(f"must be {self.choices}, not {brief(value)}.")
        return word


def one_of(pattern: str, choices: str) -> BeforeValidator:
    """Accept words that match `pattern` in any case. `choices` describes them to the user."""
    return BeforeValidator(OneOf(pattern, choices))


AnyCase = BeforeValidator(_lowercase)
Switch = Annotated[bool, BeforeValidator(is_on)]
Text = Annotated[str, BeforeValidator(_text)]
Real = Annotated[float, BeforeValidator(_finite)]
NonNegativeReal = Annotated[float, Field(ge=0), BeforeValidator(_finite)]
PositiveReal = Annotated[float, Field(gt=0), BeforeValidator(_finite)]
Duration = Annotated[float, Field(gt=0), BeforeValidator(read_seconds)]
Whole = Annotated[int, BeforeValidator(_whole)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_whole)]
CountOrEndless = Annotated[int, Field(ge=0), BeforeValidator(_whole_or_endless)]
PositiveCount = Annotated[int, Field(ge=1), BeforeValidator(_whole)]
Port = Annotated[int, Field(ge=1, le=65535), BeforeValidator(_whole)]
Share = Annotated[Real, Usual(0, 1)]
Weight = Annotated[Real, Usual(0)]
Rate = Annotated[NonNegativeReal, Usual(0, 1)]
Passes = Annotated[Count, Usual(1), Possible(high=100_000)]  # an update lists all of its batches
# A game is sent 32 bits.
GameWhole = Annotated[Whole, Possible(-(2**31), 2**31 - 1)]
GameReal = Annotated[Real, Possible(-3.4e38, 3.4e38)]
