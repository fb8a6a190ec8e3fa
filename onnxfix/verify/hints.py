"""What the graph tells about the inputs that it can take, and about the outputs that can be compared."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

import onnx

from .. import ops
from ..model.weights import byte_size, read_array
from .cache_steps import CacheStep
from .interface import Port, outputs_of

# What may stand between an input and its first layer, and leaves the channels as they are.
_KEEP_CHANNELS = ops.UNARY | {"Dropout", "QuantizeLinear", "DequantizeLinear", "Pad"}
_KEEP_VALUES = ops.MOVING | ops.CASTS
_KEEP_ALL = ops.CASTS | {"Identity"}


class Hints:
    """Guesses, all of them: the runtime decides which inputs a model really takes."""

    def __init__(self, model: onnx.ModelProto, inputs: Sequence[Port]) -> None:
        self._model = model
        self._ports = {port.name: port for port in (*outputs_of(model.graph), *inputs)}
        self._stored = {tensor.name: tensor for tensor in model.graph.initializer}
        self._readers: dict[str, list[tuple[onnx.NodeProto, int]]] = defaultdict(list)
        for node in model.graph.node:
            if node.op_type == "Constant" and node.attribute and node.attribute[0].HasField("t") and node.output:
                self._stored[node.output[0]] = node.attribute[0].t
            for position, name in enumerate(node.input):
                self._readers[name].append((node, position))

    def required_sizes(self, name: str) -> dict[int, int]:
        """Axis -> the size that the first layer's weights ask of this input."""
        for node, position in self._uses(name, _KEEP_CHANNELS):
            dims = self._dims(node.input[1]) if position == 0 and len(node.input) > 1 else ()
            if node.op_type == "Conv" and len(dims) > 2 and dims[1]:
                return {1: dims[1] * _int_attribute(node, "group", 1)}
            if node.op_type in ("ConvTranspose", "BatchNormalization", "InstanceNormalization") and dims and dims[0]:
                return {1: dims[0]}
            if node.op_type in ("MatMul", "Gemm") and len(dims) == 2 and all(dims):
                is_transposed = _int_attribute(node, "transB", 0)
                return {-1: dims[1] if is_transposed else dims[0]}
            if node.op_type in ("LSTM", "GRU", "RNN", "LayerNormalization") and dims and dims[-1]:
                return {-1: dims[-1]}
        return {}

    def index_limit(self, name: str) -> int | None:
        """The size of the smallest known axis that this input indexes."""
        limits = []
        for node, position in self._uses(name, _KEEP_VALUES):
            if position == 1 and node.op_type in ops.INDEXING_ONE_AXIS:
                dims, axis = self._dims(node.input[0]), _int_attribute(node, "axis", 0)
                limits.append(dims[axis] if -len(dims) <= axis < len(dims) else 0)
        return min(limits, default=0) or None

    def is_divisor(self, name: str) -> bool:
        """Whether something is divided by this input. An integer 0 there crashes the runtime."""
        return any(
            node.op_type in ("Div", "Mod") and position == 1 for node, position in self._uses(name, _KEEP_VALUES)
        )

    def shape_value(self, name: str) -> tuple[int, ...] | None:
        """For an input that gives an output's shape: that shape, where it is declared."""
        for node, position in self._uses(name, _KEEP_ALL):
            if position == ops.SHAPE_INPUT.get(node.op_type) and (dims := self._dims(node.output[0])) and all(dims):
                return dims
        return None

    @cached_property
    def known_sizes(self) -> list[int]:
        """The sizes that occur in weights and constant shapes: a dynamic axis often has to match one."""
        sizes = set()
        for tensor in self._stored.values():
            sizes.update(tensor.dims)
            if tensor.data_type == onnx.TensorProto.INT64 and byte_size(tensor) <= 64:
                sizes.update(read_array(tensor).reshape(-1).tolist())
        for port in self._ports.values():
            sizes.update(dim for dim in port.dims or () if isinstance(dim, int))
        return sorted(size for size in sizes if 0 < size <= 4096)

    @cached_property
    def cache_step(self) -> CacheStep | None:
        return CacheStep.of(self._model)

    def integer_sum_may_be_empty(self) -> bool:
        """Whether an integer product has no stored weights, so that the axis that it sums over could be empty."""
        nodes = (inner for node in self._model.graph.node for inner in _with_bodies(node))
        products = (node for node in nodes if node.op_type in ops.INTEGER_PRODUCTS)
        # The QOperators list the first factor's scale and zero point before the second factor.
        return any(node.input[3 if node.op_type in ops.Q_OPERATORS else 1] not in self._stored for node in products)

    def random_draws(self) -> list[str]:
        """The outputs of the top-level nodes that draw random numbers."""
        return [name for node in self._model.graph.node if self._draws(node) for name in node.output]

    def random_tensors(self) -> set[str]:
        """The top-level tensors whose values depend on a random draw."""
        nodes, pending = self._model.graph.node, self.random_draws()
        if not pending:
            return set()
        followers: dict[str, list[str]] = defaultdict(list)
        for node in nodes:
            if node.op_type not in ops.MEASURING:
                for name in {name for inner in _with_bodies(node) for name in inner.input}:
                    followers[name] += node.output
        return _reachable(pending, followers)

    def _draws(self, node: onnx.NodeProto) -> bool:
        """Whether the node, or any inside it, draws random numbers."""
        for inner in _with_bodies(node):
            if inner.op_type in ops.RANDOM:
                return True
            if inner.op_type == "Dropout" and len(inner.input) > 2 and inner.input[2]:
                training = self._stored.get(inner.input[2])
                if training is None or read_array(training).any():
                    return True
            if self._model.functions and (inner.domain, inner.op_type) in self._random_functions:
                return True
        return False

    @cached_property
    def _random_functions(self) -> set[tuple[str, str]]:
        callers = defaultdict(list)
        for function in self._model.functions:
            for inner in (inner for node in function.node for inner in _with_bodies(node)):
                callers[inner.domain, inner.op_type].append((function.domain, function.name))
        return _reachable([("", op) for op in ops.RANDOM], callers)

    def _uses(self, name: str, through: frozenset[str]) -> Iterator[tuple[onnx.NodeProto, int]]:
        """Each node that reads the tensor, directly or `through` these operators, and as which input."""
        names = [name]
        for tensor in names:
            for node, position in self._readers.get(tensor, ()):
                if position == 0 and node.op_type in through:
                    names += node.output[:1]
                elif node.output:
                    yield node, position

    def _dims(self, name: str) -> tuple[int, ...]:
        """A weight's, an input's or an output's, with 0 where one is not known."""
        if name in self._stored:
            return tuple(self._stored[name].dims)
        dims = self._ports[name].dims if name in self._ports else None
        return tuple(dim if isinstance(dim, int) else 0 for dim in dims or ())


def _int_attribute(node: onnx.NodeProto, name: str, default: int) -> int:
    return next((attribute.i for attribute in node.attribute if attribute.name == name), default)


def _with_bodies(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """The node, and those of its subgraphs at any depth."""
    nodes = [node]
    for outer in nodes:
        nodes += [inner for attribute in outer.attribute if attribute.HasField("g") for inner in attribute.g.node]
    return nodes


def _reachable(pending: list, followers: dict) -> set:
    reached = set()
    while pending:
        if (key := pending.pop()) and key not in reached:
            reached.add(key)
            pending += followers.get(key, ())
    return reached
