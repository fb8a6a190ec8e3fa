"""Sort a log's messages into problems and noise, and find a problem's node. Builders use this too."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from .known import Known, recognize
from .log import Entry, read_log

if TYPE_CHECKING:
    import onnx

_PLUGIN_OP = re.compile(r"(?:No importer registered for op:|(?:could not|Cannot) find plugin:?) (\w+)")
_PLUGIN_FOUND = re.compile(r"Successfully created plugin: (\w+)")
_NAME_EDGE = r"""[\s:,()\[\]{}"'`]"""


@dataclass(frozen=True)
class Problem:
    error: Entry
    known: Known | None


@dataclass
class Diagnosis:
    problems: list[Problem] = field(default_factory=list)
    noise: dict[Known, str] = field(default_factory=dict)  # each with the first line of its kind


@dataclass(frozen=True)
class Place:
    """A top-level node of the model."""

    index: int
    op: str
    label: str


def diagnose(text: str) -> Diagnosis:
    diagnosis = Diagnosis()
    plugins = set(_PLUGIN_FOUND.findall(text))
    seen = set()
    for entry in read_log(text):
        known = recognize(entry.quoted)
        if known and known.kind != "cause":
            diagnosis.noise.setdefault(known, entry.text)
            continue
        op = operator_of(entry)
        key = (known or entry.text, entry.index, op)
        # A warning is no cause, whatever its words; a missing importer is logged as information.
        counts = entry.level == "E" or (known and (not entry.level or op))
        if counts and key not in seen and (entry.function or op not in plugins):
            seen.add(key)
            diagnosis.problems.append(Problem(entry, known))
    # A fault is often logged on its own first, and then again with its node.
    placed = [problem for problem in diagnosis.problems if problem.error.index is not None]
    repeated = {(p.known or p.error.text, op) for p in placed for op in ("", operator_of(p.error))}
    named = {(p.known, "") for p in diagnosis.problems if p.known and operator_of(p.error)}
    diagnosis.problems = [
        problem
        for problem in diagnosis.problems
        if problem.error.index is not None
        or (problem.known or problem.error.text, operator_of(problem.error)) not in repeated | named
    ]
    return diagnosis


def operator_of(entry: Entry) -> str:
    match = _PLUGIN_OP.search(entry.text)
    return entry.op or (match[1] if match else "")


def locate(error: Entry, model: onnx.ModelProto) -> Place | None:
    """The node that an error is about. None if it names none, or one that this model does not have."""
    from ..model.graph import node_label

    nodes = model.graph.node
    if error.index is not None:
        index = error.index if error.index < len(nodes) and _agrees(error, nodes[error.index]) else None
    else:
        index = _named_node(error, model.graph)
    if index is None:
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
