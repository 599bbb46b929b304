"""Splitting YAML into tokens, as people type and paste it.

Only the scanner knows where a key, a value or a comment begins and ends. So this is where a file is
forgiven its odd spaces and its comments' bytes, and every value stays as it was written.
"""

import re
from typing import Any

from ruamel.yaml.reader import Reader
from ruamel.yaml.scanner import Scanner
from ruamel.yaml.tokens import ScalarToken

# The columns that each takes. With two, a tab lines up with the "- " of a list.
_BLANK_WIDTHS = {
    "\t": 2,
    **dict.fromkeys(["\u00a0", "\u202f", "\u3000", *map(chr, range(0x2000, 0x200B))], 1),
    **dict.fromkeys("\u200b\u2060\x1a", 0),
}
# A code page's bytes can spell U+0085, which would end a comment.
_SEEN_AS = dict.fromkeys([*_BLANK_WIDTHS, "\ufeff"], " ") | {"\x85": "_"}
_UNDECODED = re.compile("[\udc80-\udcff]")  # as "surrogateescape" leaves them
_CONTROL = re.compile("[\x01-\x08\x0b\x0c\x0e-\x19\x1b-\x1f\x7f-\x84\x86-\x9f]")
_QUOTED = re.compile(r'"([^"\n]*)"')
_PATH_KEY = re.compile(r'(_path|_dir|initialize_from)"?\s*:\s*$')
_DRIVE = re.compile(r"[A-Za-z]:\\")
_BARE_BACKSLASH = re.compile(r"\\(?!u[0-9a-fA-F]{4}|x[0-9A-F]{2}|/)")
# Values without quotes can start alike: /*.demo, and //server/share as a key's value or in a list.
_JSON_COMMENT = re.compile(r"//[^\n\0]*|/\*(?![./]).*?(\*/|\0)", re.DOTALL)
_NETWORK_PATH = re.compile(r":\s*//[\w.$-]+/[^\n,}]*+\s*[,}]|[\[,]\s*//[\w.$-]+/[^\n\[]*\]")
_JSON_LITERAL = re.compile(r"(true|false|null|-?Infinity|-?[0-9][0-9._eE+-]*)\s*")


class LineError(Exception):
    """A reason to refuse a file. The message starts with the line number."""


class LenientReader(Reader):
    """The scanner finds structure with `peek`, and copies values with `prefix`, which is exact."""

    def peek(self, index: int = 0) -> str:
        character = super().peek(index)
        return _SEEN_AS.get(character, character)

    def forward(self, length: int = 1) -> None:
        extra = sum(_BLANK_WIDTHS.get(character, 1) - 1 for character in self.prefix(length))
        super().forward(length)
        self.column += extra

    def check_printable(self, data: Any) -> None:
        """Left to `LenientScanner`, since a comment may hold anything."""


class LenientScanner(Scanner):
    def fetch_more_tokens(self) -> Any:
        self.scan_to_next_token()  # past any comments
        reader = self.reader
        start = reader.pointer
        if reader.peek() in "|>":  # a comment may follow, and the text starts on the next line
            start = reader.buffer.find("\n", start)
        try:
            return super().fetch_more_tokens()
        finally:  # also in place of a syntax error, since a code page's bytes can pass for syntax
            _refuse_unreadable(reader.buffer, start, reader.pointer)

    def scan_to_next_token(self) -> None:
        super().scan_to_next_token()
        while comment := self._json_comment(self.reader.pointer):
            if comment.endswith("\0"):
                raise LineError(f"{self.reader.line + 1}: this comment never ends. Add */.")
            self.reader.forward(len(comment))
            super().scan_to_next_token()

    def scan_plain(self) -> Any:
        """End a number at a JSON comment, where YAML would read on. Text keeps its slashes."""
        literal = _JSON_LITERAL.match(self.reader.buffer, self.reader.pointer)
        if not (literal and self._json_comment(literal.end())):
            return super().scan_plain()
        start = self.reader.get_mark()
        self.reader.forward(len(literal[1]))
        return ScalarToken(literal[1], True, start, self.reader.get_mark())

    def _json_comment(self, at: int) -> str:
        is_json = self.indent < 0  # inside none of YAML's indented blocks
        text = self.reader.buffer
        if not (is_json and (found := _JSON_COMMENT.match(text, at))):
            return ""
        before = at - 1
        while before > 0 and text[before].isspace():
            before -= 1
        return "" if _NETWORK_PATH.match(text, before) else found[0]

    def scan_flow_scalar(self, style: Any) -> Any:
        r"""Take a quoted path such as "C:\new" literally, where YAML would read escapes."""
        reader = self.reader
        quoted = _QUOTED.match(reader.buffer, reader.pointer)
        before = reader.buffer[max(reader.pointer - 80, 0) : reader.pointer]
        if not (quoted and _is_windows_path(quoted[1], before)):
            return super().scan_flow_scalar(style)
        start = reader.get_mark()
        reader.forward(len(quoted[0]))
        return ScalarToken(quoted[1], False, start, reader.get_mark(), style)


def _is_windows_path(text: str, before: str) -> bool:
    is_unescaped = "\\\\" not in text and _BARE_BACKSLASH.search(text)
    return bool(is_unescaped and (_DRIVE.match(text) or _PATH_KEY.search(before)))


def _refuse_unreadable(text: str, start: int, end: int) -> None:
    if found := _UNDECODED.search(text, start, end):
        problem = "this line has text that is not UTF-8. Save the file as UTF-8."
    elif found := _CONTROL.search(text, start, end):
        problem = (
            f"there is a control character (U+{ord(found[0]):04X}) here. "
            "Remove it, and save the file as UTF-8."
        )
    else:
        return
    line = text.count("\n", 0, found.start()) + 1
    raise LineError(f"{line}: {problem}")
