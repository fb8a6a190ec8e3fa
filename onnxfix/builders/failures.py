"""What a failed build says: whether the model is at fault, which nodes it names, and how to know it again."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import onnx

from ..logs.diagnose import Problem, diagnose, locate
from ..model.structure import graphs_of
from ..results import Build

_FUSED_RANGE = re.compile(r"ForeignNode\[(.*?)\.\.\.(.*?)\]\}")
_LAYERS_IN_BRACKETS = re.compile(r"ForeignNode\[.*?\]\}|\(Unnamed Layer\* \d+\) \[\w+\]\w*")
_BETWEEN_NAMES = re.compile(r"""\.\.\.|[\s,;()\[\]{}"'`]|[:.](?=\s|$)""")
_LAYER_NUMBER = re.compile(r"_\d+$")  # where the parser makes several layers of one node
_SOURCE_LINE = re.compile(r"\w+\.(?:cpp|cu|h|hpp):[\w:]*\d")
_WORD = re.compile(r"(?!node_of_|ONNXTRT)(?:[A-Za-z_:.]+|(?i:u?int|float|fp|bf)\d+)")
_SIGNAL = re.compile(r"SIG[A-Z]+|status \d+")
_CONTROL_FLOW = ("If", "Loop", "Scan")
_BRIEF_CHARACTERS = 200


def blames_model(build: Build) -> bool:
    """Whether it failed, and neither for its profile nor for want of a working builder."""
    if build.ok or build.status == "unreachable":
        return False
    return build.status != "build failed" or all(each.blames != "sizes" for each in diagnose(build.log).problems)


def describe(build: Build) -> str:
    if build.status == "built":
        return f"built, but {build.comparison.message}" if build.comparison and not build.comparison.ok else "built"
    return f"{build.status}: {build.message}"


def in_brief(build: Build) -> str:
    """For a line of progress."""
    return textwrap.shorten(describe(build), _BRIEF_CHARACTERS, placeholder=" ...")


@dataclass(frozen=True)
class Symptom:
    """What two builds have in common if they fail in the same way: all but the names and sizes."""

    ending: str
    words: tuple[str, ...] = ()  # of the error that tells the cause
    op: str = ""  # that the parser refused

    @classmethod
    def of(cls, build: Build, names: Collection[str]) -> Symptom:
        """`names` are those of the model's nodes and tensors."""
        problems = _telling_problems(build)
        if not problems:
            return cls(_ending(build))
        problem = next((each for each in problems if each.known), problems[0])
        return cls(_ending(build), _words(problem, names), _operator(problem))

    def shows_in(self, build: Build, names: Collection[str]) -> bool:
        if build.ok or _ending(build) != self.ending:
            return False
        problems = _telling_problems(build)
        if not problems or not self.words:
            return not self.words and not any(_words(each, names) for each in problems)
        same = (_operator(each) for each in problems if _words(each, names) == self.words)
        return any(op == self.op or not (op and self.op) for op in same)


def names_in(proto: onnx.ModelProto) -> set[str]:
    """Of the nodes and tensors, which a `Symptom` leaves out."""
    nodes = (node for graph in graphs_of(proto.graph) for node in graph.node)
    return {name for node in nodes for name in (node.name, *node.input, *node.output)}


def _ending(build: Build) -> str:
    if build.status == "built":
        return "differs" if build.comparison and build.comparison.runs else "does not run"
    signal = _SIGNAL.search(build.message) if build.status == "crashed" else None
    return f"{build.status} {signal[0]}" if signal else build.status


def _telling_problems(build: Build) -> list[Problem]:
    """What was logged before a timeout is no cause of it, nor of an engine's wrong values."""
    return [] if _ending(build) in ("timeout", "differs") else diagnose(build.log).problems


def _words(problem: Problem, names: Collection[str]) -> tuple[str, ...]:
    words = _BETWEEN_NAMES.split(_LAYERS_IN_BRACKETS.sub("", problem.error.quoted))
    return tuple(word for word in words if word not in names and (_WORD.fullmatch(word) or _SOURCE_LINE.match(word)))


def _operator(problem: Problem) -> str:
    """For a fault in a subgraph, the log may name the node around it."""
    return "" if problem.error.op in _CONTROL_FLOW else problem.error.op


def named_tensors(build: Build, model: onnx.ModelProto) -> set[str]:
    """The outputs of the nodes that the log's errors name, in any subgraph."""
    nodes = [node for graph in graphs_of(model.graph) for node in graph.node]
    named = []
    for error in (problem.error for problem in _telling_problems(build)):
        if error.index is not None and (place := locate(error, model)):
            outer = model.graph.node[place.index]
            inner = [node for node in nodes if error.name in _layer_names(node)]
            named += inner or [outer]
        else:
            named += (nodes[position] for position in _mentioned(f"{error.name} {error.text}", nodes))
    return {name for node in named for name in node.output if name}


def _mentioned(text: str, nodes: Sequence[onnx.NodeProto]) -> Iterator[int]:
    """Of layers that the builder has fused, it names the first and the last."""
    yield from _positions(text, nodes)
    for first, last in _FUSED_RANGE.findall(text):
        if ends := [*_positions(first, nodes), *_positions(last, nodes)]:
            yield from range(min(ends), max(ends))


def _positions(text: str, nodes: Sequence[onnx.NodeProto]) -> Iterator[int]:
    words = set(_BETWEEN_NAMES.split(text))
    own_names = {node.name for node in nodes}
    words |= {_LAYER_NUMBER.sub("", word) for word in words - own_names}
    for position, node in enumerate(nodes):
        if any(name in text if _BETWEEN_NAMES.search(name) else name in words for name in _layer_names(node)):
            yield position


def _layer_names(node: onnx.NodeProto) -> list[str]:
    """An output's name counts too, unless it could be a word or a number of the message."""
    outputs = [name for name in node.output if name]
    own = [node.name] if node.name else [f"node_of_{name}" for name in outputs[:1]]
    return [*own, *(name for name in outputs if not name.isalnum())]
