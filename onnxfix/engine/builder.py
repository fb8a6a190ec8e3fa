"""What a fix writes its replacement with: `b.Mul(x, b.Sigmoid(x))`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..model import dtypes, schemas
from ..model.dims import Dim, Sym
from ..model.graph import Graph, Node, Value
from . import inlining, sizes
from .emitter import Emitter
from .rule import require

# Emitted nodes take their inputs and meaning from this opset, or from the model's if that is newer.
_MODERN_OPSET = 21

Operand = Any  # a Value, None, a number, an array, a Dim, or a list of numbers and Dims


class Builder(Emitter):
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
        old = dict(enumerate(node.inputs))
        return self.copy(node, *((old | inputs).get(index) for index in range(max(old | inputs) + 1)), **changes)

    def inline(self, graph: Graph, *inputs: Value, checked: bool = True) -> list[Value]:
        """The nodes of a subgraph or function body, in place."""
        return inlining.inline(self, graph, inputs, checked)

    def expand(self, node: Node) -> list[Value]:
        """The function body that ONNX defines for the operator."""
        body = inlining.standard_body(node)
        # Nodes in a subgraph are judged only in the next round, too late to undo this fix.
        require(not any(inner.subgraphs for inner in body.nodes), f"ONNX defines {node.op} with control flow")
        return self.inline(body)

    def _operands(self, op: str, opset: int, inputs: Sequence[Operand]) -> list[Value | None]:
        schema = schemas.find(op, max(opset, _MODERN_OPSET))
        assert schema is not None or all(given is None or isinstance(given, Value) for given in inputs), op
        # ONNX lets Pow mix types, and TensorRT does not.
        variables = ["T" if op == "Pow" or not schema else schema.input(index).variable for index in range(len(inputs))]
        bound = {variable: given for variable, given in zip(variables, inputs, strict=True) if isinstance(given, Value)}
        operands: list[Value | None] = []
        for index, (variable, given) in enumerate(zip(variables, inputs, strict=True)):
            like = bound.get(variable) if variable else None
            if given is None or isinstance(given, Value):
                operands.append(given)
            elif isinstance(given, Sym) or (isinstance(given, list | tuple) and any(isinstance(g, Sym) for g in given)):
                vector = self.sizes([given] if isinstance(given, Sym) else given)
                operands.append(self.cast(vector, like.dtype) if like else vector)
            elif like or isinstance(given, np.ndarray | np.generic):
                operands.append(self.const(given, like))
            else:
                assert schema is not None
                array, types = np.asarray(given), schema.input(index).types
                whole = array.dtype.kind in "iu" or not array.size
                dtype = np.int64 if whole and dtypes.INT64 in types else bool if array.dtype == bool else np.float32
                operands.append(self.const(array.astype(dtype)))
                bound[variable] = operands[-1]  # type: ignore[assignment]
        return operands

    def cast(self, x: Value, dtype: int) -> Value:
        return x if x.dtype == dtype else self.Cast(x, to=dtype)

    def sizes(self, dims: Sequence[Dim]) -> Value:
        """An INT64 vector of these sizes, read from the shapes of tensors at hand where they are dynamic."""
        return sizes.vector(self, dims)

    def reshape(self, x: Value, dims: Sequence[Dim]) -> Value:
        """Reshape, by a constant shape with 0 and -1 where one says the same."""
        if tuple(dims) == x.shape:
            return x
        pattern = sizes.constant_shape(x.shape, dims)
        result = self.Reshape(x, self.sizes(dims) if pattern is None else pattern)
        if result.producer in self.nodes[-1:]:
            result.shape = tuple(dims)  # inference may not see through a -1
        return result

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        return x if list(order) == sorted(order) else self.Transpose(x, perm=list(order))

    def slice(self, x: Value, axis: int, start: Dim, end: Dim | None = None, step: int = 1) -> Value:
        """`x[start:end:step]` along one axis, for a positive step."""
        axis = x.axis(axis)
        dim = x.dims[axis]
        if start == 0 and step == 1 and end in (None, dim):
            return x
        if end is None or end == dim:
            end = dim if isinstance(dim, int) else dtypes.INT32_MAX
        return self.Slice(x, [start], [end], [axis], [step])

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        return parts[0] if len(parts) == 1 else self.Concat(*parts, axis=axis)
