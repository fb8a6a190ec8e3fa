"""Sort a log's messages into problems and noise, and find a problem's node."""

from __future__ import annotations

import io
import re
from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from .entries import Entry, read_log
from .known import matching, recognize
from .lines import Lines, bounded_lines
from .meaning import Known
from .situation import operator_of, situation_of, targets_of
from .survey import Survey

if TYPE_CHECKING:
    import onnx

_MAX_KEPT = 500  # messages from the start of a log, and as many errors from its end
_NUMBERED = re.compile(r"^(?:Error\[\d+\]|\d+): ")
_NAME_EDGE = r"""[\s:,()\[\]{}"'`]"""


@dataclass(frozen=True)
class Problem:
    error: Entry
    known: Known | None

    @property
    def blames(self) -> str | None:
        return self.known.blames if self.known else None

    @property
    def kind(self) -> Known | str:
        """What two lines about the same fault have in common."""
        return self.known or self.error.text


@dataclass
class Diagnosis:
    problems: list[Problem] = field(default_factory=list)
    noise: dict[Known, str] = field(default_factory=dict)  # each with the first line of its kind
    releases: tuple[str, ...] = ()  # by the log itself: the one that it states, or those that its wording allows
    clues: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Place:
    """A top-level node of the model."""

    index: int
    op: str
    label: str


def diagnose(log: str | Iterable[str], releases: Sequence[str] = ()) -> Diagnosis:
    """`releases` are those that may have written the log, in place of what it tells itself."""
    survey = Survey()
    raw_lines = bounded_lines(io.StringIO(log, newline=None)) if isinstance(log, str) else log
    entries = _worth_judging(read_log(Lines(raw_lines, survey.notice)))
    diagnosis = Diagnosis(releases=survey.releases, clues=survey.clues)
    if any(entry.level == "E" for entry in entries):
        diagnosis.clues.add("has_errors")
    targets = targets_of(releases or diagnosis.releases)
    problems, hints = [], []
    for entry in entries:
        known = recognize(_searched(entry), situation_of(entry, targets, diagnosis.clues, survey.plugins))
        was_a_plugin = not entry.function and operator_of(entry) in survey.plugins
        if known and known.kind != "cause":
            diagnosis.noise.setdefault(known, entry.text)
        elif was_a_plugin:
            continue
        elif _is_error(entry, known):
            problems.append(Problem(entry, known))
        elif known and operator_of(entry) and not diagnosis.clues & {"parsed", "built"}:
            hints.append(Problem(entry, known))  # a missing importer is logged as information
    if hints:  # a paste may end between the node and its error
        problems = [each for each in problems if not _names_only(each.error, operator_of(hints[-1].error))]
    diagnosis.problems = _without_repeats(problems) or hints[-1:]
    return diagnosis


def _names_only(error: Entry, op: str) -> bool:
    return error.op == op and error.names_only_a_node


def _searched(entry: Entry) -> str:
    return f"{entry.quoted} {entry.tactic}".rstrip()


def _worth_judging(entries: Iterable[Entry]) -> list[Entry]:
    """The errors, and the first of each kind of other message that is known. Judging waits for the whole log."""
    first: dict[Hashable, Entry] = {}
    last: deque[Entry] = deque(maxlen=_MAX_KEPT)
    for entry in entries:
        if entry.level == "E":
            if len(first) < _MAX_KEPT:
                first.setdefault(entry, entry)
            else:
                last.append(entry)
        elif entry.level != "V" and len(first) < _MAX_KEPT:
            meanings = tuple(known for known, _ in matching(entry.text))
            if meanings:
                first.setdefault((meanings, entry.level, operator_of(entry)), entry)
    return [*first.values(), *last]


def _is_error(entry: Entry, known: Known | None) -> bool:
    if entry.level == "E":
        return True
    if known is None:
        return False
    return not entry.level or (entry.level == "W" and known.even_as_warning)


def _without_repeats(problems: list[Problem]) -> list[Problem]:
    """A fault is often logged on its own first, and then again with its operator, node or layer. Keep the fuller."""
    if any(problem.error.tactic for problem in problems):
        problems = [problem for problem in problems if "Skipping tactic" not in problem.error.text]
    distinct: dict[Hashable, Problem] = {}
    for problem in problems:
        key = (problem.kind, problem.error.index, operator_of(problem.error))
        if key not in distinct or problem.error.tactic:
            distinct[key] = problem
    kept = list(distinct.values())
    return [problem for problem in kept if not any(_is_fuller(other, problem) for other in kept)]


def _is_fuller(fuller: Problem, problem: Problem) -> bool:
    error, other = problem.error, fuller.error
    if error.index is not None:
        return False
    if problem.known is None and len(other.text) > len(error.text) and other.has_error_code:
        return _NUMBERED.sub("", error.text) in other.text
    if fuller.kind != problem.kind:
        return False
    if other.index is not None:
        return operator_of(error) in ("", operator_of(other))
    return bool(problem.known and operator_of(other) and not operator_of(error))


def locate(error: Entry, model: onnx.ModelProto) -> Place | None:
    """The node that an error is about. None if it names none, or one that this model does not have."""
    from ..model.graph import node_label

    nodes = model.graph.node
    if error.index is not None:
        if error.index >= len(nodes) or not _agrees(error, nodes[error.index]):
            return None
        index = error.index
    elif (named := _named_node(error, model.graph)) is not None:
        index = named
    else:
        return None
    node = nodes[index]
    return Place(index, node.op_type, node_label(node.name, index, node.output[0] if node.output else ""))


def _agrees(error: Entry, node: onnx.NodeProto) -> bool:
    if any(attribute.HasField("g") for attribute in node.attribute):  # the error may name a node inside
        return True
    return error.op in ("", node.op_type) and (not error.output or error.output in node.output)


def _named_node(error: Entry, graph: onnx.GraphProto) -> int | None:
    """The builder names layers, which take their node's name. The longest name is the surest."""
    text = f" {error.name} {error.text} "
    best, longest = None, 0
    for index, node in enumerate(graph.node):
        names = [node.name] if node.name else [f"node_of_{output}" for output in node.output[:1]]
        for name in [*names, *(output for output in node.output if output == error.output)]:
            if len(name) > longest and (name == error.output or _mentions(text, name)):
                best, longest = index, len(name)
    op = operator_of(error)
    if best is None and op:
        return next((index for index, node in enumerate(graph.node) if node.op_type == op), None)
    return best


def _mentions(text: str, name: str) -> bool:
    """A name that is a plain word or number counts only where a layer's name goes: before a colon."""
    if name not in text:
        return False
    after = ":" if name.isalpha() or name.isdecimal() else f"(?:{_NAME_EDGE}|\\.\\s|requires|\\.\\.\\.)"
    return re.search(f"(?:{_NAME_EDGE}|\\.\\.\\.){re.escape(name)}{after}", text) is not None
