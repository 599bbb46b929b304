"""Taking secrets out of settings that leave the run's folder.

A game's arguments can hold anything, so only their names and plainly harmless values pass. Other
text loses a URL's login, and whatever is named as a secret.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

REDACTED = "REDACTED"

_SECRET = (
    "(?i:key|token|secret|pass|password|passwd|passphrase|pwd?|auth|authorization|credentials?"
    "|login|licen[cs]e|serial|session|cookie|signature|(?<![a-z])pin)(?![a-z])"
)
_NAMED_SECRET = re.compile(rf"""({_SECRET}(?:=|['"]: ?))("[^"]*"|'[^']*'|[^\s&,;]+)""")
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]+(?=@)")

_FLAG = re.compile(r"--?[A-Za-z][A-Za-z_.-]*\d{0,2}")
_ASSIGNMENT = re.compile(r"(-{0,2}[^\W\d][\w.*-]*)=([^=].*)", re.DOTALL)
_PUNCTUATION = re.compile(r"""[\s,()\[\]'"]+""")
_TOO_SHORT_FOR_A_SECRET = re.compile(r"(?i:true|false|none|null)|-?\d{0,3}")
_NUMBER = re.compile(r"[-+]?(\d[\d_]{0,9})?(\.\d{0,17})?([eE][-+]?\d{1,3})?|\d{1,4}x\d{1,4}")
_WORDS = re.compile(r"[A-Za-z][a-z]{0,11}([_A-Z][a-z]{1,11})?")  # hard, rgb_array or BigMap


def redacted(data: Any, key: object = "") -> Any:
    """A copy of plain data. `key` is the setting that it is the value of."""
    if isinstance(data, dict):
        return {name: redacted(value, name) for name, value in data.items()}
    if str(key).endswith("env_args") and isinstance(data, str):
        return " ".join(_arguments(data.split()))
    if type(data) in (list, tuple):
        if str(key).endswith("env_args") and all(isinstance(x, str | int | float) for x in data):
            return type(data)(_arguments(list(map(str, data))))
        return type(data)(redacted(each, key) for each in data)
    if not isinstance(data, str):
        return data
    if re.search(_SECRET, str(key)):
        return REDACTED
    return _NAMED_SECRET.sub(rf"\1{REDACTED}", _URL_LOGIN.sub(REDACTED, data))


def _arguments(words: Sequence[str]) -> Iterator[str]:
    """They are `name=value`, or a flag and then its values."""
    name, awaits_secret = "", False
    for word in words:
        may_be_a_name = word.startswith("--") or not awaits_secret  # a secret can look like one
        awaits_secret = False
        if may_be_a_name and _FLAG.fullmatch(word):
            name, awaits_secret = word, bool(re.search(_SECRET, word))
            yield word
        elif may_be_a_name and (assignment := _ASSIGNMENT.fullmatch(word)):
            name = assignment[1]
            yield f"{name}={_value(assignment[2], name)}"
        else:
            yield _value(word, name)


def _value(text: str, name: str) -> str:
    harmless = [_TOO_SHORT_FOR_A_SECRET]
    if not re.search(_SECRET, name):
        # A name such as -p does not say what it holds.
        harmless += [_NUMBER, _WORDS] if len(name.lstrip("-")) > 1 else [_NUMBER]
    pieces = _PUNCTUATION.split(text)
    return text if all(any(kind.fullmatch(x) for kind in harmless) for x in pieces) else REDACTED
