"""Reading the `key=value` words of `--env-args`, spelt as in JSON or as in Python."""

import ast
import json
import logging
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tiltyard.errors import ConfigError

logger = logging.getLogger(__name__)

# Underscores only between thousands, and no leading zero: 1_2 and 007 are likelier to be names.
_DIGITS = r"(0|[1-9]\d*|[1-9]\d{0,2}(_\d{3})+)"
_INTEGER = re.compile(rf"[-+]?({_DIGITS}|0x[\da-f_]+|0b[01_]+|0o[0-7_]+)", re.IGNORECASE)
_FLOAT = re.compile(
    rf"[-+]?(({_DIGITS}(\.[\d_]*)?|\.\d[\d_]*)(e[-+]?\d+)?|inf|infinity|nan)", re.IGNORECASE
)
_LIKE_A_VALUE = re.compile(
    r"[(\[{].*|[-+.]?\d[\d_,./*+ ]*[kmf%]?|(np|numpy|math)\..*"
    r"|-?\.(inf|nan)|yes|no|on|off|none|null",
    re.DOTALL | re.IGNORECASE,
)
_UNREADABLE = (SyntaxError, ValueError, TypeError, RecursionError, MemoryError)


def parse_options(words: Sequence[str]) -> dict[str, Any]:
    texts: dict[str, str] = {}
    key = ""
    for word in words:
        if key and _is_unclosed(texts[key]) and "=" not in word:  # the shell split [1, 2] in two
            texts[key] += f" {word}"
            continue
        key, equals, text = word.partition("=")
        if not (key and equals):
            advice = " It takes the rest of the line, so put flags before it." * (word[:2] == "--")
            raise ConfigError(
                f"--env-args takes key=value words here, and {word!r} is not one.{advice}"
            )
        texts[key] = text
    return {key: _parse_value(key, text) for key, text in texts.items()}


def _parse_value(key: str, text: str) -> Any:
    with suppress(*_UNREADABLE):
        return json.loads(text)
    spelt = text.strip().replace("\N{MINUS SIGN}", "-")
    with suppress(*_UNREADABLE), warnings.catch_warnings(action="ignore"):
        if spelt.startswith(("(", "[", "{", "'")):
            return ast.literal_eval(_BareWords().visit(ast.parse(text.strip(), mode="eval")))
        if not isinstance(value := _parse_word(spelt), str):
            return value
    if _LIKE_A_VALUE.fullmatch(spelt):
        logger.warning(
            "--env-args: %s is passed as text. Write values as 0.5, 1000, true, false, None or "
            "[1, 2]. If it is meant as text, give it quotes of its own: %s='\"%s\"'.",
            *(f"{key}={text}", key, text),
        )
    return text


def _parse_word(word: str) -> Any:
    if word.lower() in ("true", "false"):  # as text, False would count as true
        return word.lower() == "true"
    if word in ("None", "null"):
        return None
    if _INTEGER.fullmatch(word):
        return int(word, 0)
    return float(word) if _FLOAT.fullmatch(word) else word


class _BareWords(ast.NodeTransformer):
    """Shells take the quotes out of ["a","b"], and people write JSON's true in Python's tuples."""

    def visit_Name(self, node: ast.Name) -> ast.Constant:
        return ast.Constant(_parse_word(node.id))


def _is_unclosed(text: str) -> bool:
    opened, closed = (sum(map(text.count, brackets)) for brackets in ("([{", ")]}"))
    return text.startswith(("(", "[", "{")) and opened > closed
