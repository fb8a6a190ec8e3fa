"""A log's lines, less what terminals, containers, journals and forums add to them. Memory stays flat."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TextIO

_MAX_READ = 20_000  # a line can hold a whole tensor, or a whole log whose line breaks were lost
_MAX_LINE = 2000  # keeps every pattern's time bounded
_MAX_MUTED = 200_000
_REMEMBERED = 200

_COLOUR = re.compile(r"(?:\x1b|\\u001b|\\x1b|#033)\[[0-9;?]{0,20}[A-Za-z]")
_TYPOGRAPHY = {
    "\u201c": '"', "\u201d": '"', "\u2018": "'", "\u2019": "'", "\u2026": "...", "\u2192": "->", "\u2013": "--",
    "\u2014": "---", "\xa0": " ", "\ufeff": "", "&quot;": '"', "&gt;": ">", "&lt;": "<", "&amp;": "&",
    "\\u0026": "&", "\\u003e": ">", "\\u003c": "<", '\\"': '"',
}  # fmt: skip
_TYPOGRAPHIC = re.compile("|".join(map(re.escape, _TYPOGRAPHY)))
_JSON_RECORD = re.compile(r'^\{"log":"(.*?)(?:\\r)?(?:\\n)?","stream":.*')  # Docker's files
_LOST_BREAK = re.compile(r"(?<=[^\]\s]) ?(?=\[\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d\] \[)")

_LEVEL = r"(?:INTERNAL[_ ])?(?:ERROR|FATAL|CRITICAL|WARNING|WARN|INFO|VERBOSE|DEBUG|TRACE)"
_TIME = r"\d{1,2}:\d\d:\d\d(?:[.,]\d{1,9})?"
_PREFIXES = (
    # With a level
    r"\[(?P<letter>[EFWIV!])\]",
    r"\[(?P<onnxruntime>[EFWIV]):onnxruntime[^\]]{0,200}\]",
    rf"\[(?:[\d/:. -]{{6,30}})? *(?P<bracketed>(?i:{_LEVEL})) *\]:?",
    rf"(?P<word>{_LEVEL})(?::(?!\s*\S+:\d+ In function)| +(?:- )?(?=[\[a-z]))",
    rf"(?P<glog>[EFWI])\d{{4}} {_TIME} +\d+ \S+\]",
    r"(?P<tensorflow>[EFWI]) \S+:\d+\]",
    # Without one
    rf"[A-Z][a-z]{{2}} [ \d]\d {_TIME} \S+ [^\s:]+:",  # journalctl and syslog
    rf"\d{{4}}-\d\d-\d\d[T ]{_TIME}(?:Z|[+-]\d\d:?\d\d)?:?(?: std(?:out|err) [FP]| \S+ \S+\[\d+\]:| - \w+ -)?",
    rf"{_TIME} +\d+ +0x[0-9a-f]+",  # GStreamer
    r"[\w.-]{1,80} +\|(?= |$)",  # Docker Compose
    r"#\d+ \d+\.\d+",  # docker build
    r"\(\w+ pid=\d+[^)]{0,40}\)",  # Ray
    r"\[(?!\d{1,2}\])(?![^\]]*::)[^\[\]]{1,80}\]:?(?=[\s\[]|$)",  # a time, a program or a thread; no code, no C++
    r">+(?= |$)|\*\*|`+|- (?=\d+: )",  # Markdown, and Torch-TensorRT
)
_PREFIX = re.compile(rf"\s*(?:{'|'.join(_PREFIXES)})")
_TENSORRT_TAG = re.compile(r"\[[EFWIV]\] |\[(?:TRT|TensorRT)\]")
_MAX_FOREIGN_PREFIX = 200


@dataclass(frozen=True)
class Line:
    text: str
    level: str  # Error, Warning, Info or Verbose; "" where no tag gives one
    tagged: bool  # by a logger, so it starts a message
    form: int


class Lines:
    """The lines that are not blank. `on_line` is shown each one that is handed out, with its tags."""

    def __init__(self, raw_lines: Iterable[str], on_line: Callable[[str], None]) -> None:
        self._raw = iter(raw_lines)
        self._on_line = on_line
        self._ahead: deque[Line] = deque()
        self._muted: set[int] = set()
        self.recent: deque[str] = deque(maxlen=_REMEMBERED)  # as they were read, skipped ones too

    def next_message(self) -> Line | None:
        """The next line that is neither verbose nor muted. Nearly all of a large log goes through this loop alone."""
        while self._ahead and self._ahead[0].form in self._muted:
            self._ahead.popleft()
        if not self._ahead:
            for raw in self._raw:
                self.recent.append(raw)
                if "[V]" in raw and "[E]" not in raw and "plugin" not in raw:
                    continue
                if _form(raw) not in self._muted and self._take(raw):
                    break
        return self._ahead.popleft() if self._ahead else None

    def peek(self) -> Line | None:
        """The very next line."""
        while not self._ahead and (raw := next(self._raw, None)) is not None:
            self.recent.append(raw)
            self._take(raw)
        return self._ahead[0] if self._ahead else None

    def pop(self) -> Line:
        """The line that `peek` gave."""
        return self._ahead.popleft()

    def mute(self, line: Line) -> None:
        """Skip from now on the lines that differ from this one only in their numbers."""
        if len(self._muted) >= _MAX_MUTED:
            self._muted.clear()
        self._muted.add(line.form)

    def _take(self, raw: str) -> bool:
        pieces = _LOST_BREAK.split(_plain(raw))
        for piece in pieces:
            self._on_line(piece[:_MAX_LINE])
            line = _untagged(piece[:_MAX_LINE], _form(raw if len(pieces) == 1 else piece))
            if line.text:
                self._ahead.append(line)
        if not self._ahead:
            self.mute(line)
        return bool(self._ahead)


def message_of(raw: str) -> str:
    """One of `Lines.recent`, without its prefixes."""
    return _untagged(_plain(raw)[:_MAX_LINE], 0).text


def bounded_lines(stream: TextIO) -> Iterator[str]:
    """The stream's lines, each cut short, so that no line of any length fills the memory."""
    while raw := stream.readline(_MAX_READ):
        yield raw
        while len(raw) == _MAX_READ and not raw.endswith("\n"):
            raw = stream.readline(_MAX_READ)


def _form(raw: str) -> int:
    """The same for lines that differ only in decimal and hexadecimal numbers."""
    return hash(raw.encode(errors="replace").translate(None, b"0123456789abcdef"))


def _plain(raw: str) -> str:
    text = _COLOUR.sub("", _JSON_RECORD.sub(r"\1", raw.rstrip()))
    return _TYPOGRAPHIC.sub(lambda match: _TYPOGRAPHY[match[0]], text)


def _untagged(line: str, form: int) -> Line:
    """The innermost level holds: a wrapper may log all that TensorRT says at one level of its own."""
    start, level = _skip_prefixes(line, 0, "")
    tag = _TENSORRT_TAG.search(line, 0, start + _MAX_FOREIGN_PREFIX)
    if tag and tag.start() >= start:  # behind a prefix of an unknown kind
        start, level = _skip_prefixes(line, tag.start(), level)
    return Line(line[start:].strip().removesuffix("**").rstrip("`"), level, bool(level or tag), form)


def _skip_prefixes(line: str, start: int, level: str) -> tuple[int, str]:
    while prefix := _PREFIX.match(line, start):
        start = prefix.end()
        if prefix.lastgroup:
            level = _level(prefix[prefix.lastgroup])
    return start, level


def _level(tag: str) -> str:
    letter = tag.upper().removeprefix("INTERNAL").lstrip("_ ")[0]
    return {"F": "E", "!": "E", "C": "E", "D": "V", "T": "V"}.get(letter, letter)
