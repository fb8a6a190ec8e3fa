"""Read a log of trtexec, Python, DeepStream or jetson-inference, from any release, whole or in part."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from . import lookback
from .lines import Line, Lines

_MAX_WRAPPED_LINES = 3
_MAX_DUMP_LINES = 10_000
_ERRORS_READ_IN_FULL = 1000  # after so many, those that repeat are skipped as other lines are

_BEGIN_NODE, _END_NODE = "- Begin node -", "- End node -"

_AT_NODE = re.compile(r'[Ww]hile parsing node number (\d{1,9})(?: \[([^\s\]]*)(?: -> "(.*)")?\]|:$)')
_IN_FUNCTION = re.compile(r"(?:ERROR: |^(?=\S+\.[ch]pp:))(.*?):-?\d+ In function (.+?):(?:\s+(.*))?$")
_IN_NODE = re.compile(r"In node (-?\d{1,9})(?: with name: (.*?) and operator: (\S*))? \((\S+?)\): (?:[A-Z_]+: )?(.*)")
_CODE = re.compile(r"\[\d{1,2}\] ?")
_NODE_FIELD = re.compile(r'(output|name|op_type): "(.*)"')
_DUMPED_INPUT = re.compile(r'ModelImporter\.cpp:\d+: (?:input|output): "')
_WRAPPER = re.compile(r"(?:Assertion failed: .*?)?(?:Invalid Node|Exception occurred in) -(?: (\S*)(?: (.*))?)?$")
_LOOKS_LIKE_ERROR = re.compile(
    r"Error Code:? \d|^Error\[\d|Assertion .*failed|^what\(\): |^[\w.]*(?:Error|Exception): |^Internal Error: "
    r"|\[ONNXRuntimeError\]"
)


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
    tactic: str = ""  # where no kernel was found: the line that says why the last one was skipped

    @property
    def quoted(self) -> str:
        """With the parser's function, since its text can be a bare `false`."""
        return f"{self.function}: {self.text}" if self.function else self.text

    @property
    def is_from_parser(self) -> bool:
        return bool(self.function) or self.index is not None

    @property
    def has_error_code(self) -> bool:
        """Whether TensorRT itself wrote it, and not the program around it."""
        return self.is_from_parser or "Error Code" in self.text

    @property
    def names_only_a_node(self) -> bool:
        return self.text.startswith("While parsing node number")

    @property
    def finds_no_kernel(self) -> bool:
        return "Could not find any implementation" in self.text

    @property
    def names_fused_block(self) -> bool:
        return "ForeignNode[" in self.text


_NO_NODE = Entry("")


def read_log(lines: Lines) -> Iterator[Entry]:
    """The messages in order, less the verbose ones and most repeats. The lines of one error become one entry."""
    return _Reader(lines).read()


class _Reader:
    """The parser names a node, may dump it, and only then gives its error, so this carries the node along."""

    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self._node = _NO_NODE
        self._last: Entry | None = None  # held back, since the next error may take it as its reason
        self._before_node: Entry | None = None
        self._errors = 0

    def read(self) -> Iterator[Entry]:
        while line := self._lines.next_message():
            if entry := self._read_line(line):
                if self._last:
                    yield self._last
                self._last = entry
        unexplained = self._unexplained_node()
        yield from filter(None, (self._last, unexplained))

    def _unexplained_node(self) -> Entry | None:
        """Where the paste ends before the node's reason, an error just before the node is that reason."""
        node = self._node
        if node.index is None:
            return None
        reason = self._take_reason() if self._last is self._before_node else None
        return replace(node, text=reason or f"While parsing node number {node.index} [{node.op}]")

    def _read_line(self, line: Line) -> Entry | None:
        if match := _IN_NODE.search(line.text):
            number, name, op, function, reason = match.groups("")
            index = int(number) if int(number) >= 0 else None
            return self._parser_error(Entry(reason, "E", function, index, op, name))
        if at_node := _AT_NODE.search(line.text):
            self._node = Entry("", index=int(at_node[1]), op=at_node[2] or "", output=at_node[3] or "")
            self._before_node = self._last
        if match := _IN_FUNCTION.search(line.text):
            return self._function_error(*match.groups(""))
        if match := _CODE.match(line.text):
            return self._parser_error(replace(self._take_node(), text=line.text[match.end() :]))
        if _BEGIN_NODE in line.text:
            self._read_dump()
        elif not (_END_NODE in line.text or at_node or _DUMPED_INPUT.search(line.text)):
            return self._message(line)
        return None

    def _take_node(self) -> Entry:
        node, self._node = self._node, _NO_NODE
        return node

    def _message(self, line: Line) -> Entry:
        is_error = _is_error(line)
        self._errors += is_error
        entry = Entry(line.text, "E" if is_error else line.level)
        if entry.finds_no_kernel:
            entry = replace(entry, tactic=lookback.skipped_tactic(self._lines.recent, entry.names_fused_block))
        parts = self._wrapped(line) if is_error else [line]
        if not is_error or self._errors > _ERRORS_READ_IN_FULL:
            for part in parts:
                self._lines.mute(part)
        return replace(entry, text=" ".join(part.text for part in parts))

    def _wrapped(self, first: Line) -> list[Line]:
        """The lines of an error that TensorRT, a terminal or a forum broke in two."""
        parts = [first]
        while len(parts) <= _MAX_WRAPPED_LINES and (line := self._lines.peek()) and _continues(line):
            text = " ".join(part.text for part in parts)
            opens_detail = text.endswith("Error") and line.text.startswith("(")
            closes_detail = text.count("(") > text.count(")") and not _is_error(line)
            if not (opens_detail or closes_detail):
                break
            parts.append(self._lines.pop())
        return parts

    def _function_error(self, file: str, function: str, reason: str) -> Entry:
        """`ERROR: FILE:LINE In function FUNCTION:`, with the reason after it or on the next line."""
        if not reason and (line := self._lines.peek()) and (not line.level or _CODE.match(line.text)):
            reason = self._lines.pop().text
        error = replace(self._take_node(), text=_CODE.sub("", reason, 1), function=function)
        if function == "importInput" and not file.endswith((".cpp", ".hpp")):
            error = replace(error, output=file)  # the input's name stands in for the file
        return self._parser_error(error)

    def _read_dump(self) -> None:
        """Take the node's own fields from its dump, which lists them before its attributes and subgraphs."""
        fields: dict[str, str] = {}
        for _ in range(_MAX_DUMP_LINES):
            line = self._lines.peek()
            if line is None or _ends_dump(line.text):
                break
            text = self._lines.pop().text
            if "op_type" not in fields and (match := _NODE_FIELD.search(text)):
                fields.setdefault(match[1], match[2])
            if text.startswith("Node name: "):
                fields.setdefault("name", text.removeprefix("Node name: "))
        op, output = self._node.op or fields.get("op_type", ""), self._node.output or fields.get("output", "")
        self._node = replace(self._node, op=op, name=fields.get("name", ""), output=output)

    def _parser_error(self, error: Entry) -> Entry:
        if not error.op and "Plugin not found" in error.text:
            error = replace(error, op=lookback.plugin_sought(self._lines.recent))
        if not error.op:
            name, op = lookback.node_being_parsed(self._lines.recent)
            error = replace(error, op=op, name=error.name or name)
        if (match := _WRAPPER.match(error.text)) and (reason := match[2] or self._take_reason()):
            error = replace(error, text=reason, name=error.name or match[1] or "")
        return error

    def _take_reason(self) -> str | None:
        """`Invalid Node - NAME` has its reason on the next line, or else in the error logged just before."""
        if (line := self._lines.peek()) and _continues(line):
            return self._lines.pop().text
        if (last := self._last) and last.level == "E" and not last.function:
            self._last = None
            return last.text
        return None


def _is_error(line: Line) -> bool:
    return line.level == "E" if line.level else bool(_LOOKS_LIKE_ERROR.search(line.text))


def _ends_dump(text: str) -> bool:
    return _END_NODE in text or _BEGIN_NODE in text or bool(_IN_FUNCTION.search(text) or _CODE.match(text))


def _continues(line: Line) -> bool:
    """Whether the line belongs to the message before it."""
    starts_anew = line.text.startswith(("&&&&", "In node", "While parsing", "Traceback", "ERROR: ", "Segmentation"))
    return not line.tagged and not starts_anew
