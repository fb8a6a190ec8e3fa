"""Make nodes and constants for a fix: `b.Mul(x, 2)` becomes a node whose second input has the type of `x`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..model import dtypes, schemas
from ..model.arithmetic import active_emit
from ..model.graph import Node, Unknown, Value
from ..model.limits import MAX_FOLDED_BYTES
from .attempt import Attempt
from .problem import Problem
from .rule import Rule
from .transaction import Results, Transaction

# Emitted nodes take their inputs and meaning from this opset, or from the model's if that is newer.
_MODERN_OPSET = 21

Operand = Any  # a Value, None, a number, an array, a Dim, or a list of numbers and Dims


class Emitter(Transaction):
    def __init__(self, attempt: Attempt, root: Node) -> None:
        super().__init__(attempt, root)
        self.constants: set[Value] = set()

    def __getattr__(self, op: str) -> Callable[..., Value]:
        if not op[0].isupper():
            raise AttributeError(op)
        return lambda *inputs, **attrs: self.emit(op, *inputs, **attrs)[0]

    def emit(self, op: str, *inputs: Operand, outputs: int = 1, checked: bool = True, **attrs: Any) -> list[Value]:
        """An operator in its newest form. Numbers become constants of the type that the operator needs.

        `checked=False` leaves the node to the next round, for one that later fixes will make unused.
        """
        opset = max(_MODERN_OPSET, self.ctx.opset)
        written = {name: content for name, content in attrs.items() if content is not None}
        results = [self.new_value(op) for _ in range(outputs)]
        return self.place(Node(op, self._operands(op, opset, inputs), results, written, opset), checked=checked)

    def copy(self, node: Node, *inputs: Operand, **changes: Any) -> list[Value]:
        """The node again, meaning what it does at its opset, with other inputs or attributes (None drops one)."""
        attrs = {name: content for name, content in (node.attrs | changes).items() if content is not None}
        operands = self._operands(node.op, node.opset, inputs) if inputs else node.inputs
        outputs = [self.new_value(node.op) if value.name else Value("") for value in node.outputs]
        for new, old in zip(outputs, node.outputs, strict=True):
            new.users = old.users
        return self.place(Node(node.op, operands, outputs, attrs, node.opset, domain=node.domain))

    def swap(self, node: Node, inputs: dict[int, Operand], **changes: Any) -> list[Value]:
        """The node again, with the inputs at some positions replaced."""
        merged = dict(enumerate(node.inputs)) | inputs
        return self.copy(node, *(merged.get(index) for index in range(max(merged) + 1)), **changes)

    def cast(self, x: Value, dtype: int) -> Value:
        return x if x.dtype == dtype else self.Cast(x, to=dtype)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        return parts[0] if len(parts) == 1 else self.Concat(*parts, axis=axis)

    def new_value(self, label: str) -> Value:
        stem = self.root.origin.output if self.root.origin else self.root.output.name
        return Value(self.ctx.model.fresh(f"{stem}/{label}"))

    def const(self, content: Any, like: Value | None = None) -> Value:
        """A new constant, of the type of `like` if that is given."""
        array = np.asarray(content)
        if like:
            with np.errstate(over="ignore"):
                array = array.astype(like.numpy_type)
        if array.nbytes > MAX_FOLDED_BYTES:
            raise Unknown(f"it would take a constant of over {MAX_FOLDED_BYTES >> 20} MB")
        value = self.new_value("const")
        value.set_array(array)
        self.constants.add(value)
        return value

    def computed_later(self, dtype: int, shape: tuple[int, ...], compute: Callable[[], np.ndarray]) -> Value:
        """A large new constant, which is in memory only while it is read."""
        value = self.new_value("const")
        value.dtype, value.shape, value.compute = dtype, shape, compute
        self.constants.add(value)
        return value

    def stored(self, value: Value) -> Value:
        """A constant value as weights. Large contents stay on disk, or uncomputed, until the model is written."""
        while node := value.made_by("Identity"):
            value = node.input(0)
        if value.is_stored:
            return value
        if not value.is_constant:
            return self.const(value.array)  # raises, with the reason
        copy = self.new_value("const")
        copy.take_facts(value)
        self.constants.add(copy)
        return copy

    def fix_root(self, problems: Sequence[Problem]) -> tuple[Rule, Results] | None:
        """Run the fixes. Meanwhile `x * y` emits its node here."""
        outer = active_emit.set(self.emit)
        try:
            return self.fix(self.root, problems)
        finally:
            active_emit.reset(outer)

    def _operands(self, op: str, opset: int, inputs: Sequence[Operand]) -> list[Value | None]:
        """The inputs as values. What is not one yet takes the type of a value that shares its type variable."""
        if all(given is None or isinstance(given, Value) for given in inputs):
            return list(inputs)
        schema = schemas.find(op, max(opset, _MODERN_OPSET))
        assert schema is not None, op
        # ONNX lets Pow mix types, and TensorRT does not.
        variables = ["T" if op == "Pow" else schema.input(index).variable for index in range(len(inputs))]
        typed = {variable: given for variable, given in zip(variables, inputs, strict=True) if isinstance(given, Value)}
        operands: list[Value | None] = []
        for index, (variable, given) in enumerate(zip(variables, inputs, strict=True)):
            like = typed.get(variable) if variable else None
            if given is None or isinstance(given, Value):
                operands.append(given)
            elif sizes := self._dynamic_sizes(given):
                operands.append(self.cast(sizes, like.dtype) if like else sizes)
            elif like or isinstance(given, np.ndarray | np.generic):
                operands.append(self.const(given, like))
            else:
                typed[variable] = self.const(_in_usual_type(given, schema.input(index)))
                operands.append(typed[variable])
        return operands

    def _dynamic_sizes(self, given: Operand) -> Value | None:
        """The vector for an operand that holds dynamic dimensions. Only the `Builder` takes those."""
        return None


def _in_usual_type(numbers: Any, parameter: schemas.Parameter) -> np.ndarray:
    """Python's numbers as INT64, BOOL or FLOAT, where no other input decides their type."""
    array = np.asarray(numbers)
    is_whole = array.dtype.kind in "iu" or not array.size
    if is_whole and dtypes.INT64 in parameter.types:
        return array.astype(np.int64)
    return array if array.dtype == bool else array.astype(np.float32)
