"""Whether an index tensor can hold a negative number."""

from enum import IntEnum

from onnxfix.engine import Node, Value
from onnxfix.model.dims import Sym, at_least
from onnxfix.model.dtypes import BOOL

_DEEPEST = 24
_NEVER_NEGATIVE = ("Abs", "ArgMax", "ArgMin", "NonMaxSuppression", "NonZero", "Relu", "Shape", "Sigmoid", "Size")
_LIKE_FIRST = (
    "Cast", "Ceil", "CumSum", "Expand", "Flatten", "Floor", "Gather", "GatherElements", "GatherND", "Identity",
    "ReduceMax", "ReduceMin", "ReduceSum", "Reshape", "Round", "Slice", "Split", "Squeeze", "Tile", "Transpose",
    "Unsqueeze",
)  # fmt: skip
_LIKE_WORST = ("Add", "Concat", "Div", "Min", "Mul", "Sum")


class Sign(IntEnum):
    DOUBTFUL = 0  # a subtraction or a negative constant reaches it unchecked
    ASSUMED = 1  # nothing in the graph makes it negative, as with token ids
    PROVED = 2  # it is never negative


def sign_of(value: Value) -> Sign:
    return _Search().sign(value, _DEEPEST)


def _is_remainder(node: Node) -> bool:
    """Whether a Sub is `a - a / d * d`."""
    multiple = node.input(1).made_by("Mul")
    quotient = multiple and multiple.input(0).made_by("Div")
    return quotient is not None and quotient.input(0) is node.input(0)


class _Search:
    def __init__(self) -> None:
        self._seen: dict[Value, Sign] = {}

    def sign(self, value: Value, depth: int) -> Sign:
        if value not in self._seen:
            self._seen[value] = self._of_value(value, depth)
        return self._seen[value]

    def _of_value(self, value: Value, depth: int) -> Sign:
        if value.is_constant:
            return Sign.DOUBTFUL if (value.array < 0).any() else Sign.PROVED
        sizes = [None] if value.items is None else value.entries()
        if value.dtype == BOOL or all(isinstance(size, int | Sym) and at_least(size, 0) for size in sizes):
            return Sign.PROVED
        node = value.producer
        if node is None or not depth:
            return Sign.ASSUMED
        if node.kind == "TopK" and value is node.outputs[1]:
            return Sign.PROVED
        sign = self._of_node(node, depth - 1)
        # Positions that are counted from a size, such as length - 2, are meant from the front.
        return max(sign, Sign.ASSUMED) if value.from_shape else sign

    def _of_node(self, node: Node, depth: int) -> Sign:
        def signs(*values: Value | None) -> list[Sign]:
            return [self.sign(value, depth) for value in values if value is not None]

        if node.kind in _NEVER_NEGATIVE:
            return Sign.PROVED
        if node.kind in _LIKE_FIRST:
            return self.sign(node.input(0), depth)
        if node.kind in _LIKE_WORST:
            return min(signs(*node.inputs))
        if node.kind == "Range":
            return min(signs(node.input(0), node.input(2)))
        if node.kind == "Max":
            return max(signs(*node.inputs))
        if node.kind == "Clip":
            return min([max(signs(*node.inputs[:2])), *(max(s, Sign.ASSUMED) for s in signs(*node.inputs[2:]))])
        if node.kind == "Mod":
            return self.sign(node.input(0 if node.attr("fmod") else 1), depth)
        if node.kind == "Where":  # the usual way to mend negative indices
            return max(min(signs(*node.inputs[1:])), Sign.ASSUMED)
        subtracts = node.kind == "Neg" or (node.kind == "Sub" and not _is_remainder(node))
        return Sign.DOUBTFUL if subtracts else Sign.ASSUMED
