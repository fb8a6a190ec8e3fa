"""Read a log of trtexec, Python, DeepStream or jetson-inference, from any release, whole or in part."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator
from dataclasses import dataclass

_MAX_LINE = 2000  # a line can hold a whole tensor; the cap keeps every pattern's time bounded

_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,20}[A-Za-z]")
_TAG = re.compile(
    r"\s*(?:>+ |\[\d\d[\d/:. -]{6,30}\]|\[(?:TRT|TensorRT|trt)\]:?|\[(?P<letter>[EFWIV!])\]"
    r"|(?P<word>INTERNAL_ERROR|ERROR|WARNING|INFO|VERBOSE):(?!\s*\S+:\d+ In function))"
)
_AT_NODE = re.compile(r'While parsing node number (\d{1,9}) \[([^\s\]]*)(?: -> "(.*)")?\]')
_IN_FUNCTION = re.compile(r"ERROR: (.*?):-?\d+ In function (.+?):(?:\s+(.*))?$")
_IN_NODE = re.compile(r"In node (-?\d{1,9})(?: with name: (.*?) and operator: (\S*))? \((\S+?)\): (?:[A-Z_]+: )?(.*)")
_CODE = re.compile(r"\[\d{1,2}\] ?")
_NODE_FIELD = re.compile(r'(output|name|op_type): "(.*)"')
_WRAPPER = re.compile(r"(?:Assertion failed: .*?)?(?:Invalid Node|Exception occurred in) -(?: (.*))?$")
_LOOKS_LIKE_ERROR = re.compile(r"Error Code \d|^Error\[\d|Assertion .*failed|^what\(\): |^\w*(?:Error|Exception): ")


@dataclass(frozen=True)
class Entry:
    """One message, with as much as the log says about its node."""

    text: str
    level: str = "E"  # Error, Warning, Info or Verbose; "" for a line without a tag
    function: str = ""  # the parser's, which marks the entry as one of its refusals
    index: int | None = None
    op: str = ""
    name: str = ""
    output: str = ""

    @property
    def quoted(self) -> str:
        """With the parser's function, since its text can be a bare `false`."""
        return f"{self.function}: {self.text}" if self.function else self.text


@dataclass(frozen=True)
class _Line:
    text: str
    level: str  # a tag's first letter, or ""
    tagged: bool


def read_log(text: str) -> list[Entry]:
    """Every message in order. The lines of one parser error become one entry."""
    lines = list(_lines(text))
    entries: list[Entry] = []
    node = Entry("")
    position = 0
    while position < len(lines):
        line = lines[position]
        position += 1
        if match := _AT_NODE.search(line.text):
            node = Entry("", index=int(match[1]), op=match[2], output=match[3] or "")
        elif "--- Begin node ---" in line.text:
            node, position = _read_dump(node, lines, position)
        elif "--- End node ---" in line.text:
            continue
        elif match := _IN_NODE.search(line.text):
            index = int(match[1]) if int(match[1]) >= 0 else None
            error = Entry(match[5], "E", match[4], index, match[3] or "", match[2] or "")
            error, position = _read_reason(error, lines, position, entries)
            entries.append(error)
        elif match := _IN_FUNCTION.search(line.text):
            reason = match[3] or ""
            if not reason and position < len(lines) and not lines[position].level:
                reason, position = lines[position].text, position + 1
            error = dataclasses.replace(node, text=_CODE.sub("", reason, 1), function=match[2])
            if match[2] == "importInput" and not match[1].endswith((".cpp", ".hpp")):
                error = dataclasses.replace(error, output=match[1])  # the input's name stands in for the file
            error, position = _read_reason(error, lines, position, entries)
            entries.append(error)
            node = Entry("")
        elif match := _CODE.match(line.text):
            error, position = _read_reason(
                dataclasses.replace(node, text=line.text[match.end() :]), lines, position, entries
            )
            entries.append(error)
            node = Entry("")
        else:
            is_error = line.level in ("E", "F", "!") or (not line.level and bool(_LOOKS_LIKE_ERROR.search(line.text)))
            entries.append(Entry(line.text, "E" if is_error else line.level))
    if node.index is not None:  # the paste ends before the reason
        entries.append(dataclasses.replace(node, text=f"While parsing node number {node.index} [{node.op}]"))
    return entries


def _lines(text: str) -> Iterator[_Line]:
    """The lines that say something, less colours, timestamps and tags."""
    for raw in text.splitlines():
        line = _COLOUR.sub("", raw[:_MAX_LINE]).lstrip("\ufeff")
        start, level = 0, ""
        while tag := _TAG.match(line, start):
            start = tag.end()
            level = level or tag["letter"] or (tag["word"] or "").replace("INTERNAL_", "")[:1]
        if rest := line[start:].strip():
            yield _Line(rest, level, "[" in line[:start] or bool(level))


def _read_dump(node: Entry, lines: list[_Line], position: int) -> tuple[Entry, int]:
    """Take the node's own fields from its dump, which lists them before its attributes and subgraphs."""
    fields: dict[str, str] = {}
    while position < len(lines):
        text = lines[position].text
        if "--- End node ---" in text or "--- Begin node ---" in text or _IN_FUNCTION.search(text) or _CODE.match(text):
            break
        if "op_type" not in fields and (match := _NODE_FIELD.search(text)):
            fields.setdefault(match[1], match[2])
        if text.startswith("Node name: "):
            fields.setdefault("name", text.removeprefix("Node name: "))
        position += 1
    op, output = node.op or fields.get("op_type", ""), node.output or fields.get("output", "")
    return dataclasses.replace(node, op=op, name=fields.get("name", ""), output=output), position


def _read_reason(error: Entry, lines: list[_Line], position: int, earlier: list[Entry]) -> tuple[Entry, int]:
    """`Invalid Node - NAME` has its reason on the next line, or else in the error logged just before."""
    match = _WRAPPER.match(error.text)
    if not match:
        return error, position
    following = lines[position] if position < len(lines) else None
    if following and not following.tagged and not following.text.startswith(("&&&&", "In node", "While parsing")):
        return dataclasses.replace(error, text=following.text, name=error.name or match[1] or ""), position + 1
    if earlier and earlier[-1].level == "E" and not earlier[-1].function:
        return dataclasses.replace(error, text=earlier.pop().text, name=error.name or match[1] or ""), position
    return error, position
