"""What the graph proves about the values of a tensor. Every answer errs toward "anything"."""

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from onnxfix.engine import Node, Value
from onnxfix.model import dtypes

from .carried import Carried

_DEPTH = 12


class Bounds(NamedTuple):
    """They hold for every element that is not NaN."""

    low: float
    high: float

    @property
    def largest(self) -> float:
        return max(-self.low, self.high)

    def within(self, other: "Bounds") -> bool:
        return other.low <= self.low and self.high <= other.high


ANYTHING = Bounds(-math.inf, math.inf)
UNIT = Bounds(0, 1)

# Every element of the output is one of the first input's.
MOVING = frozenset({
    "Compress", "DepthToSpace", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "GlobalMaxPool",
    "Identity", "MaxPool", "ReduceMax", "ReduceMin", "Reshape", "ReverseSequence", "Slice", "SpaceToDepth", "Split",
    "Squeeze", "Tile", "TopK", "Transpose", "Unsqueeze",
})  # fmt: skip
_FIXED = {
    **dict.fromkeys(("Cos", "Erf", "Sign", "Sin", "Softsign", "Tanh"), Bounds(-1, 1)),
    **dict.fromkeys(("HardSigmoid", "Hardmax", "Sigmoid", "Softmax"), UNIT),
    **dict.fromkeys(("Exp", "Softplus", "Sqrt", "NonZero"), Bounds(0, math.inf)),
    **dict.fromkeys(("Shape", "Size"), Bounds(0, dtypes.INT32_MAX)),
}
_ARITHMETIC = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Div": operator.truediv}
_ROUNDING = {"Floor": np.floor, "Ceil": np.ceil, "Round": np.rint}
_KEEPING_WHOLE = frozenset({
    "Abs", "Add", "Cast", "Clip", "Concat", "MatMul", "Max", "Min", "Mul", "Neg", "ReduceSum", "Relu", "Sub", "Where",
})  # fmt: skip

Lookup = Callable[[Value], Bounds]


def type_bounds(dtype: int) -> Bounds:
    if dtype in dtypes.INTEGERS:
        limits = np.iinfo(dtypes.numpy_type(dtype))
        return Bounds(float(limits.min), float(limits.max))
    return UNIT if dtype == dtypes.BOOL else ANYTHING


def bounds(value: Value) -> Bounds:
    return _bounds(value, _DEPTH, {})


def unwrapped_bounds(node: Node) -> Bounds:
    """The bounds of the first output, before it is wrapped to fit its type."""
    return _result(node, bounds)


def _bounds(value: Value, depth: int, known: dict[Value, Bounds]) -> Bounds:
    value = value.current
    if value not in known:
        known[value] = _derive(value, depth, known)
    return known[value]


def _derive(value: Value, depth: int, known: dict[Value, Bounds]) -> Bounds:
    whole_type, node = type_bounds(value.dtype), value.producer
    if value.is_constant and value.dtype in dtypes.NUMPY_NATIVE:
        array = value.array
        return Bounds(float(array.min()), float(array.max())) if array.size and (array == array).all() else whole_type
    if node is None or node.domain or not depth or value is not node.output or value.dtype == dtypes.BOOL:
        return whole_type
    found = _result(node, lambda operand: _bounds(operand, depth - 1, known))
    if value.dtype in (dtypes.FLOAT, dtypes.FLOAT16):
        with np.errstate(over="ignore"):  # rounding keeps order, so the bounds round like the elements
            return Bounds(*np.array(found).astype(value.numpy_type).tolist())
    if value.dtype not in dtypes.INTEGERS:
        return found if value.dtype == dtypes.DOUBLE else ANYTHING
    found = Bounds(*np.trunc(found).tolist())
    # Signed overflow is undefined, so no model can count on it.
    if isinstance(node, Carried) or (value.dtype in (dtypes.INT32, dtypes.INT64) and node.op != "Cast"):
        return Bounds(max(found.low, whole_type.low), min(found.high, whole_type.high))
    return found if found.within(whole_type) else whole_type


def _result(node: Node, of: Lookup) -> Bounds:
    op = node.op
    if op in _FIXED:
        return _FIXED[op]
    if op in ("ArgMax", "ArgMin"):
        data = node.input(0)
        size = data.dims[data.axis(node.attr("axis"))] if data.shape else None
        return Bounds(0, size - 1 if isinstance(size, int) else dtypes.INT32_MAX)
    if op in ("Cast", "CastLike") or op in MOVING:
        return of(node.input(0))
    if op in _ROUNDING:
        return Bounds(*_ROUNDING[op](of(node.input(0))).tolist())
    if op in _ARITHMETIC:
        return _corners(op, *map(of, node.operands))
    if op == "MatMul" and node.input(0).shape and isinstance(terms := node.input(0).dims[-1], int):
        return _corners("Mul", _corners("Mul", *map(of, node.operands)), Bounds(terms, terms))
    if op in ("Concat", "Where"):
        lows, highs = zip(*map(of, node.operands[op == "Where" :]), strict=True)
        return Bounds(min(lows), max(highs))
    if op in ("Max", "Min"):
        return Bounds(*map(max if op == "Max" else min, zip(*map(of, node.operands), strict=True)))
    if op == "Clip":
        low, high = (of(v) if (v := node.optional(i)) else Bounds(e, e) for i, e in ((1, -math.inf), (2, math.inf)))
        return Bounds(*map(min, map(max, of(node.input(0)), low), high))
    if op in ("Abs", "Neg", "Relu"):
        x = of(node.input(0))
        folded = Bounds(max(x.low, -x.high, 0), x.largest)
        return {"Abs": folded, "Neg": Bounds(-x.high, -x.low), "Relu": Bounds(max(x.low, 0), max(x.high, 0))}[op]
    if op == "Mod":
        x, divisor = map(of, node.operands)
        largest = divisor.largest - (node.output.dtype in dtypes.INTEGERS)
        return Bounds(0 if (x if node.attr("fmod") else divisor).low >= 0 else -largest, largest)
    if op == "Range":
        start, limit, _ = map(of, node.operands)
        rising = of(node.input(2)).low > 0
        return Bounds(start.low if rising else min(start.low, limit.low), max(start.high, limit.high))
    return ANYTHING


def _corners(op: str, x: Bounds, y: Bounds) -> Bounds:
    if op == "Div" and y.low <= 0 <= y.high:
        return ANYTHING
    corners = [_ARITHMETIC[op](a, b) for a in x for b in y]
    # 0 * inf and the like: the other corners already span what lies near them.
    corners = [corner for corner in corners if not math.isnan(corner)]
    return Bounds(min(corners), max(corners)) if corners else ANYTHING


def is_whole(value: Value, depth: int = 4) -> bool:
    """Whether every element is an integer, whatever its type."""
    value = value.current
    node = value.producer
    if value.dtype in dtypes.INTEGERS or value.dtype == dtypes.BOOL or value.made_by(*_ROUNDING):
        return True
    if value.is_constant:
        return bool((value.array == np.floor(value.array)).all())
    if node is None or not depth:
        return False
    if node.kind in MOVING:
        return is_whole(node.input(0), depth - 1)
    return node.kind in _KEEPING_WHOLE and all(is_whole(operand, depth - 1) for operand in node.operands)


def may_make_nan(value: Value, depth: int = 4) -> bool:
    """Whether a node just before it can make NaN of ordinary numbers, as in `where(x > 0, log(x), 0)`."""
    value = value.current
    node = value.producer
    if value.is_constant:
        return bool((value.array != value.array).any())
    if node is None or not depth or value.dtype not in dtypes.FLOATS:
        return False
    if node.op in ("Log", "Sqrt", "Pow") and bounds(node.input(0)).low < 0:
        return node.op != "Pow" or not is_whole(node.input(1))
    if node.op in ("Div", "Mod") and Bounds(0, 0).within(bounds(node.input(1))):
        return True
    return node.op in ("Acos", "Acosh", "Asin", "Atanh") or any(may_make_nan(v, depth - 1) for v in node.operands)
