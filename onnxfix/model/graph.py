"""The graph in memory: values that carry their facts, and nodes in one form for every opset."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from ..ops import SIZE_INPUTS
from . import schemas
from .arithmetic import Arithmetic
from .detections import Detections
from .dims import Dim, Sym, shape_text, symbol
from .dtypes import UNKNOWN, numpy_type, onnx_type, type_name
from .interval import Range
from .stated import Stated

CACHED_ELEMENTS = 1 << 16  # larger constants are read or computed anew each time, so memory stays flat


class Unknown(Exception):
    """A fact is not known before run time. It ends a `find` quietly, and makes a fix decline with this text."""


class NotStatic(Unknown):
    """A dimension is dynamic, so `--shape` may help."""


class Unproved(Unknown):
    """A rewrite is exact only within bounds that the graph does not prove, so `--range` or `--max-shape` may help."""

    def __init__(self, reason: str, subject: Value | Dim, found: Range, needed: Range) -> None:
        super().__init__(reason)
        self.subject, self.found, self.needed = subject, found, needed


class Value(Arithmetic):
    """A tensor, and what is known about it."""

    __slots__ = (
        "_array", "compute", "declared", "dtype", "effort", "from_shape", "is_input", "is_output",
        "items", "key", "name", "producer", "proved_range", "range", "replacement", "shape", "stored", "users",
    )  # fmt: skip

    def __init__(self, name: str, dtype: int = UNKNOWN, shape: tuple[Dim, ...] | None = None) -> None:
        self.name = name
        self.key = name  # unique in the whole model, where subgraphs and the calls of a function repeat names
        self.dtype = dtype
        self.shape = shape  # None where even the rank is unknown
        self.producer: Node | None = None
        self.users: list[Node] = []  # as of the start of the round; empty for what a fix has just made
        self.is_input = False  # fed by the caller, or by the Loop or Scan around it
        self.is_output = False  # of its graph or subgraph
        self.declared: onnx.ValueInfoProto | None = None  # what the file says, which may be stale
        self.stored: onnx.TensorProto | None = None
        self.compute: Callable[[], np.ndarray] | None = None  # set for every constant
        self.effort = 0  # how many operators `compute` runs
        self.items: np.ndarray | None = None  # symbolic contents of shape arithmetic: Dim, or None where unknown
        self.from_shape = False  # computed from the output of Shape or Size
        self.proved_range: Range | None = None  # by the fix that made it, where inference can't see that
        self.range: Range | None = None  # the cache of `facts.range_of`
        self.replacement: Value | None = None
        self._array: np.ndarray | None = None

    @classmethod
    def of(cls, name: str, array: np.ndarray) -> Value:
        value = cls(name)
        value.set_array(array)
        return value

    def copy(self) -> Value:
        """A value with the same facts, producer and users. Spelled out, since `copy.copy` is far slower."""
        new = Value.__new__(Value)
        new.name, new.key, new.dtype = self.name, self.key, self.dtype
        new.shape, new.items, new.range = self.shape, self.items, self.range
        new.proved_range = self.proved_range
        new.producer, new.users, new.replacement = self.producer, self.users, self.replacement
        new.is_input, new.is_output, new.from_shape = self.is_input, self.is_output, self.from_shape
        new.declared, new.stored = self.declared, self.stored
        new.compute, new.effort, new._array = self.compute, self.effort, self._array
        return new

    def set_array(self, array: np.ndarray) -> None:
        self.dtype, self.shape = onnx_type(array), array.shape
        self._array, self.compute = array, lambda: array

    def forget(self) -> None:
        """Drop the facts, before they are inferred again."""
        self.dtype, self.from_shape, self.effort = UNKNOWN, False, 0
        self.shape = self.compute = self.items = self.range = self._array = None

    def take_facts(self, other: Value) -> None:
        self.dtype, self.shape, self.items, self.from_shape = other.dtype, other.shape, other.items, other.from_shape
        self.compute, self.effort, self._array = other.compute, other.effort, other._array

    @property
    def facts(self) -> tuple:
        """What inference found, in a form that can be compared with what it finds later."""
        items = None if self.items is None else tuple(self.items.flat)
        return self.dtype, self.shape, self.is_constant, self.from_shape, items

    def own_size(self, axis: int, kind: str = "", least: int = 0) -> Sym:
        """A symbol for one of its dimensions, which is not known to equal any other."""
        return symbol(f"{self.key}[{axis}]", kind, least=least)

    @property
    def current(self) -> Value:
        """The value that stands in for this one after the fixes so far."""
        value = self
        while value.replacement is not None:
            value = value.replacement
        return value

    @property
    def dims(self) -> tuple[Dim, ...]:
        if self.shape is None:
            raise Unknown(f"the rank of {self.name} is not known")
        return self.shape

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def is_static(self) -> bool:
        return self.shape is not None and Sym not in map(type, self.shape)

    def static(self, axis: int) -> int:
        dim = self.dims[self.axis(axis)]
        if not isinstance(dim, int):
            raise NotStatic(f"axis {axis} of {self.name} is dynamic")
        return dim

    @property
    def static_dims(self) -> tuple[int, ...]:
        if self.is_static:
            return self.shape  # type: ignore[return-value]
        return tuple(map(self.static, range(self.rank)))  # raises, with the reason

    @property
    def size(self) -> int:
        return math.prod(self.static_dims)

    @property
    def nbytes(self) -> int:
        return self.size * self.numpy_type.itemsize

    @property
    def numpy_type(self) -> np.dtype:
        try:
            return numpy_type(self.dtype)
        except KeyError:
            raise Unknown(f"the type of {self.name} is not known") from None

    def axis(self, axis: int) -> int:
        """The axis counted from the front."""
        rank = len(self.dims)
        if not -rank <= axis < rank:
            raise Unknown(f"{self.name} has no axis {axis}")
        return axis % rank

    @property
    def is_used(self) -> bool:
        return bool(self.users) or self.is_output

    def made_by(self, *ops: str) -> Node | None:
        """The producer, if it is one of these operators."""
        return self.producer if self.producer and self.producer.kind in ops else None

    @property
    def is_constant(self) -> bool:
        """Whether the contents are known. Whether a parser sees weights here is `Context.is_weights`."""
        return self.compute is not None

    @property
    def is_stored(self) -> bool:
        """Whether this is an initializer or the output of a Constant."""
        return self.compute is not None and (self.producer is None or self.producer.op == "Constant")

    @property
    def array(self) -> np.ndarray:
        if self._array is not None:
            return self._array
        if self.compute is None:
            raise (NotStatic if self.from_shape else Unknown)(f"the tensor {self.name} is known only at run time")
        array = self.compute()
        if array.size <= CACHED_ELEMENTS:
            self._array = array
        return array

    def ints(self) -> list[int]:
        return [int(item) for item in self.array.reshape(-1)]

    def scalar(self) -> Any:
        if self.array.size != 1:
            raise Unknown(f"{self.name} is not a single number")
        return self.array.item()

    def entries(self) -> list[Any]:
        """The contents of a shape-like vector or scalar: numbers, `Sym`s, and None where unknown."""
        if self.size > CACHED_ELEMENTS:
            raise Unknown(f"{self.name} is too large for a shape")
        if self.is_constant:
            return list(self.array.reshape(-1).tolist())
        if self.items is None:
            return [None] * self.size
        return [item if isinstance(item, int | float | Sym) else None for item in self.items.flat]

    def describe(self) -> str:
        """The type and shape, for a message: "float[N,3,?]", or "float[...]" where even the rank is unknown."""
        return type_name(self.dtype).lower() + ("[...]" if self.shape is None else shape_text(self.shape))

    def __repr__(self) -> str:
        return f"{self.name}: {self.describe()}"


def alike(old: Value, new: Value) -> bool:
    """Whether nothing that is known tells the two apart."""
    if old.dtype and new.dtype and old.dtype != new.dtype:
        return False
    if old.shape is None or new.shape is None:
        return True
    pairs = zip(old.shape, new.shape, strict=False)
    return old.rank == new.rank and all(a == b for a, b in pairs if isinstance(a, int) and isinstance(b, int))


def node_label(name: str, index: int | None, output: str) -> str:
    return name or f"#{index} ({output})"


@dataclass(frozen=True, eq=False)
class Origin:
    """A node of the original file. Every node that a fix makes of it shares this."""

    serial: int
    index: int  # of the top-level node that is, or contains, it
    label: str
    op: str
    output: str


class Node:
    """An operator, held in its newest form: what older opsets give as an attribute is a constant input here.

    `opset` says how the node is written in the file and what it means. `forms.py` lists the moved attributes.
    """

    __slots__ = ("always_runs", "attrs", "body", "domain", "inputs", "invalid", "is_placeholder", "misfit", "name",
                 "op", "opset", "origin", "outputs", "proto", "subgraphs", "verbatim")  # fmt: skip

    def __init__(
        self,
        op: str,
        inputs: Iterable[Value | None],
        outputs: Iterable[Value],
        attrs: dict[str, Any],
        opset: int,
        origin: Origin | None = None,
        name: str = "",
        domain: str = "",
    ) -> None:
        self.op, self.domain, self.name, self.opset, self.origin = op, domain, name, opset, origin
        self.inputs = list(inputs)  # None for an omitted one
        self.outputs = list(outputs)  # an omitted one has the name ""
        self.attrs = attrs  # only those that are written; a tensor is a Value, a subgraph a Graph
        self.subgraphs = subgraphs_in(attrs)
        self.proto: onnx.NodeProto | None = None
        self.verbatim = False  # the attributes of `proto` are still the node's
        self.body: Graph | None = None  # of the local function that it calls
        self.invalid = ""  # what contradicts the ONNX specification, as far as inference saw
        self.misfit = ""  # why it can't be written at the chosen opset
        self.always_runs = False  # in the original, so that what it requires of sizes holds everywhere
        self.is_placeholder = False  # see idioms/placeholders.py
        for output in self.outputs:
            output.producer = self

    def copy(self) -> Node:
        """A node to edit or to ask about. It shares this one's values, which keep this one as their producer."""
        new = Node.__new__(Node)
        new.op, new.domain, new.name = self.op, self.domain, self.name
        new.opset, new.origin, new.body = self.opset, self.origin, self.body
        new.inputs, new.outputs, new.attrs = self.inputs.copy(), self.outputs.copy(), self.attrs.copy()
        new.proto, new.verbatim, new.is_placeholder = self.proto, self.verbatim, self.is_placeholder
        new.invalid, new.misfit, new.subgraphs = self.invalid, self.misfit, self.subgraphs
        new.always_runs = self.always_runs
        return new

    @property
    def kind(self) -> str:
        """What a rule's OPS lists: "Conv", or "com.microsoft::Gelu" outside ONNX's own domain."""
        return f"{self.domain}::{self.op}" if self.domain else self.op

    @property
    def schema(self) -> schemas.Schema | None:
        return None if self.domain else schemas.find(self.op, self.opset)

    def attr(self, name: str, default: Any = None) -> Any:
        """The attribute as written, else the operator's default at this opset, else `default`."""
        if name in self.attrs:
            return self.attrs[name]
        schema = self.schema
        return schema.defaults.get(name, default) if schema else default

    def input(self, index: int) -> Value:
        value = self.inputs[index] if index < len(self.inputs) else None
        if value is None:
            raise Unknown(f"{self.op} has no input {index}")
        return value

    def optional(self, index: int) -> Value | None:
        """The input, or None where it is omitted or is the empty vector that exporters write for that."""
        value = self.inputs[index] if index < len(self.inputs) else None
        return None if value is None or value.shape == (0,) else value

    @property
    def operands(self) -> list[Value]:
        return [*filter(None, self.inputs)]

    @property
    def size_inputs(self) -> dict[int, Value]:
        """The inputs, by position, whose values decide the sizes of the outputs."""
        if self.kind == "Loop" and len(self.outputs) <= len(self.inputs) - 2:
            return {}  # the trip count is a size only of scan outputs
        return {index: value for index in SIZE_INPUTS.get(self.kind, ()) if (value := self.optional(index))}

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @property
    def inner_graphs(self) -> list[Graph]:
        return [self.body] if self.body else self.subgraphs

    @property
    def nesting(self) -> int:
        """How many levels of subgraphs it holds."""
        depths = [inner.nesting for graph in self.subgraphs for inner in graph.nodes]
        return 1 + max(depths, default=0) if self.subgraphs else 0

    def reads(self) -> Iterator[Value]:
        """Every value that it or its subgraphs use."""
        yield from self.operands
        for graph in self.subgraphs:
            yield from graph.outputs
            for node in graph.nodes:
                yield from node.reads()

    def __repr__(self) -> str:
        return f"{self.outputs} = {self.op}({self.inputs}, {self.attrs})"


@dataclass(eq=False, repr=False)
class Graph:
    inputs: list[Value]  # with the initializers that the file lists among them, which have `is_input` False
    outputs: list[Value]
    initializers: list[Value]  # those of the file; constants that fixes make are found through their users
    nodes: list[Node]  # in topological order
    proto: onnx.GraphProto = field(default_factory=onnx.GraphProto)

    @property
    def feeds(self) -> list[Value]:
        return [value for value in self.inputs if value.is_input]

    def walk(self) -> Iterator[Node]:
        """Every node, each after those of its subgraphs."""
        for node in self.nodes:
            if node.subgraphs or node.body:
                for graph in node.inner_graphs:
                    yield from graph.walk()
            yield node

    def graphs(self) -> Iterator[Graph]:
        yield self
        for node in self.nodes:
            if node.subgraphs or node.body:
                for graph in node.inner_graphs:
                    yield from graph.graphs()


def subgraphs_in(attrs: dict[str, Any]) -> list[Graph]:
    return [content for content in attrs.values() if type(content) is Graph] if attrs else []


@dataclass(eq=False, repr=False)
class Model:
    graph: Graph
    opset: int
    proto: onnx.ModelProto  # never changed
    names: set[str]
    was_sorted: bool = True
    stated: Stated = field(default_factory=Stated)
    fp32: dict[Origin | None, str] = field(default_factory=dict)  # what descends from these stays FP32, and why
    int8_scales: dict[Value, float] = field(default_factory=dict)  # for a calibration cache
    detections: Detections | None = None  # set by `--nms`
    _counts: dict[str, int] = field(default_factory=dict)

    def scales_by_name(self) -> dict[str, float]:
        """A tensor has one scale for all its readers, so of several it gets the widest."""
        return {
            value.current.name: scale for value, scale in sorted(self.int8_scales.items(), key=lambda item: item[1])
        }

    def fresh(self, stem: str) -> str:
        """A name that no tensor or node has."""
        name = stem
        while name in self.names:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}_{self._counts[stem]}"
        self.names.add(name)
        return name
