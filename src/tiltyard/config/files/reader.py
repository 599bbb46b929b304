"""Reading YAML or JSON into plain data, remembering the line of every key."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from tiltyard.config.files.limits import MAX_DEPTH, MAX_TEXT, MAX_VALUES, TOO_DEEP, TOO_MANY, weight
from tiltyard.config.files.scanning import LenientReader, LenientScanner, LineError
from tiltyard.config.files.source_lines import KeyPath, SourceLines
from tiltyard.config.files.text import read_text
from tiltyard.config.files.values import TRUTH
from tiltyard.errors import ConfigError

logger = logging.getLogger(__name__)

_MAX_WARNINGS = 50
_STANDARD_TAG = re.compile(
    r"tag:yaml.org,2002:(map|seq|str|int|float|bool|null|merge|timestamp|value)"
)
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9_]{0,99}|0x[0-9a-fA-F_]{1,99}|0b[01_]{1,99})")
_OCTAL = re.compile(r"[-+]?0[0-7]{1,99}")
_FLOAT = re.compile(
    r"[-+]?([0-9][0-9_]*\.[0-9_]*|\.[0-9]+)([eE][-+][0-9]+)?|[-+]?\.(inf|nan)", re.I
)
_SYNTAX_FIXES = {
    "escape": "Backslashes are special in double quotes: use single quotes.",
    "alias": "Define it with &name first, or put the value in quotes.",
    "quoted scalar": "Close the quote.",
    "flow": "Check the brackets and commas.",
    "cannot start any token": "Put the value in quotes.",
}


def read_file(path: Path) -> tuple[Any, SourceLines]:
    """A file's content, or None if it has none, and where each key is."""
    sources = SourceLines(file=str(path))
    documents = [node for node in _parse(read_text(path), path) if node.value != ""]
    if len(documents) > 1:
        raise ConfigError(
            f"{path}:{_line(documents[1])}: a second document starts here. "
            "Remove the '---' above it."
        )
    return (_Builder(sources).build(documents[0], ()) if documents else None), sources


def copy_data(data: Any, depth: int = 0) -> Any:
    """Settings given in Python, as `read_file` would give them."""
    if depth > MAX_DEPTH:
        raise ConfigError(f"settings: {TOO_DEEP}")
    if isinstance(data, Mapping):
        return {str(key): copy_data(value, depth + 1) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [copy_data(item, depth + 1) for item in data]
    return data


class _BoundedComposer(Composer):
    """Gives up as soon as a limit is passed, since parsing is the slowest part of reading."""

    _nodes = _levels = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._nodes += 1
        if self._nodes > MAX_VALUES or self._levels > MAX_DEPTH:
            line = self.parser.peek_event().start_mark.line + 1
            raise LineError(f"{line}: {TOO_DEEP if self._levels > MAX_DEPTH else TOO_MANY}")
        self._levels += 1
        node = super().compose_node(parent, index)
        self._levels -= 1
        return node


def _parse(text: str, path: Path) -> list[Node]:
    yaml = YAML(typ="base", pure=True)
    yaml.Reader, yaml.Scanner, yaml.Composer = LenientReader, LenientScanner, _BoundedComposer
    yaml.composer.warn_double_anchors = False
    try:
        return list(yaml.compose_all(text))
    except MarkedYAMLError as error:
        raise ConfigError(_describe_syntax(error, path)) from None
    except LineError as error:
        raise ConfigError(f"{path}:{error}") from None
    except (ValueError, OverflowError, AssertionError) as error:  # bad escapes and directives
        raise ConfigError(f"{path}:{yaml.reader.line + 1}: invalid YAML: {error}.") from None


def _describe_syntax(error: MarkedYAMLError, path: Path) -> str:
    cause = " ".join(filter(None, (error.context, error.problem)))
    # For something left unfinished, the parser stops later than the line to fix.
    unfinished = re.search("simple key|quoted scalar", cause)
    line = (error.context_mark if unfinished else error.problem_mark).line + 1
    fix = next(
        (fix for symptom, fix in _SYNTAX_FIXES.items() if symptom in cause),
        "Check the indentation here and on the line above, and that a colon and a space follow "
        "each key.",
    )
    return f"{path}:{line}: invalid YAML: {error.problem or cause}. {fix}"


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1


class _Builder:
    """Turns a parsed graph into a tree of plain values, within limits."""

    def __init__(self, sources: SourceLines) -> None:
        self._sources = sources
        self._budget = MAX_VALUES
        self._warned: set[Node] = set()

    def build(self, node: Node, path: KeyPath) -> Any:
        self._check_limits(node, len(path))
        if isinstance(node, MappingNode):
            entries = self._entries(node, len(path))
            return {name: self._child(*entry, (*path, name)) for name, entry in entries.items()}
        if isinstance(node, ScalarNode):
            return self._scalar(node)
        return [self._child(item, item, (*path, i)) for i, item in enumerate(node.value)]

    def _child(self, key: Node, value: Node, path: KeyPath) -> Any:
        self._sources.lines[path] = _line(key)
        return self.build(value, path)

    def _check_limits(self, node: Node, depth: int) -> None:
        if isinstance(node, ScalarNode) and len(node.value) > MAX_TEXT:
            raise self._error(node, f"this value is over {MAX_TEXT:,} characters, the limit.")
        self._budget -= weight(node.value)
        if self._budget < 0:
            raise self._error(node, TOO_MANY)
        if depth > MAX_DEPTH:
            raise self._error(node, TOO_DEEP)
        if not _STANDARD_TAG.fullmatch(str(node.tag)):
            raise self._error(node, f"the tag {node.tag} is not supported. Write a plain value.")

    def _entries(self, node: Node, depth: int) -> dict[str, tuple[Node, Node]]:
        """A mapping's keys and values by name, including those that '<<' merges in."""
        if not isinstance(node, MappingNode):
            raise self._error(node, "'<<' can only merge sections.")
        merged: dict[str, tuple[Node, Node]] = {}
        own: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            self._check_limits(key, depth)
            if not isinstance(key, ScalarNode):
                raise self._error(key, "a key must be plain text. Is a {{template}} unfilled?")
            if key.value == "<<" and not key.style:
                for source in reversed(value.value) if isinstance(value, SequenceNode) else [value]:
                    self._check_limits(source, depth + 1)
                    merged |= self._entries(source, depth + 1)
                continue
            name = _text(key)
            if name in own:
                earlier = _line(own[name][0])
                self._warn(key, f"{name!r} is also on line {earlier}, which is ignored. Keep one.")
            own[name] = key, value
        return merged | own

    def _scalar(self, node: ScalarNode) -> Any:
        """Type a value by YAML 1.1, as ML-Agents does. Number fields read the rest, such as 5e5."""
        text = _text(node)
        if node.style:
            return text
        if text in ("", "~", "null", "Null", "NULL"):
            return None
        if text.lower() in TRUTH:
            return TRUTH[text.lower()]
        digits = text.replace("_", "")
        if _OCTAL.fullmatch(text):
            if int(text, 8) != int(text):
                self._warn(node, f"{text} is octal for {int(text, 8)}. Drop the leading zero.")
            return int(text, 8)
        if _INTEGER.fullmatch(text) and _INTEGER.fullmatch(digits):
            return int(digits, 0)
        if _FLOAT.fullmatch(text):
            return float(digits.replace(".", "") if digits[-1].isalpha() else digits)
        return text

    def _error(self, node: Node, message: str) -> ConfigError:
        return ConfigError(f"{self._sources.file}:{_line(node)}: {message}")

    def _warn(self, node: Node, message: str) -> None:
        # An alias brings the same node round again.
        if node not in self._warned and len(self._warned) < _MAX_WARNINGS:
            self._warned.add(node)
            logger.warning("%s:%d: %s", self._sources.file, _line(node), message)


def _text(node: Node) -> str:
    """A scalar's text, with the surrogate pairs of JSON's escapes joined."""
    return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
