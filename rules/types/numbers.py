"""Rounding, comparing and choosing, in float operators that every release has. BOOL is 0 and 1 here."""

import math
from collections.abc import Callable

from onnxfix.engine import Builder, Value, require

from .ranges import Bounds, bounds, is_whole, may_make_nan


def above(b: Builder, x: Value, threshold: float = 0.0, sign: float = 1.0) -> Value:
    """1 where `sign * x > threshold`, else 0. Unlike Clip, HardSigmoid has one form at every opset."""
    return b.Ceil(b.HardSigmoid(x, alpha=sign, beta=-threshold))


def truncated(b: Builder, x: Value, span: Bounds | None = None) -> Value:
    if is_whole(x):
        return x
    if (span or bounds(x)).low >= 0:
        return b.Floor(x)
    positive = b.Relu(x)
    return b.Add(b.Floor(positive), b.Ceil(b.Sub(x, positive)))


def _greater(b: Builder, x: Value, y: Value) -> Value:
    if y.is_constant and y.size == 1 and y.rank <= x.rank and math.isfinite(y.scalar()):
        return above(b, x, y.scalar())
    if x.is_constant and x.size == 1 and x.rank <= y.rank and math.isfinite(x.scalar()):
        return above(b, y, -x.scalar(), -1.0)
    return above(b, b.Sub(x, y))


def _not(b: Builder, x: Value) -> Value:
    return b.HardSigmoid(x, alpha=-1.0, beta=1.0)


COMPARISONS: dict[str, Callable[[Builder, Value, Value], Value]] = {
    "Greater": _greater,
    "Less": lambda b, x, y: _greater(b, y, x),
    "GreaterOrEqual": lambda b, x, y: _not(b, _greater(b, y, x)),
    "LessOrEqual": lambda b, x, y: _not(b, _greater(b, x, y)),
    "Equal": lambda b, x, y: _not(b, above(b, b.Abs(b.Sub(x, y)))),
}
LOGIC: dict[str, Callable[..., Value]] = {
    "Not": _not,
    "And": lambda b, x, y: b.Mul(x, y),
    "Or": lambda b, x, y: b.HardSigmoid(b.Add(x, y), alpha=1.0, beta=0.0),
    "Xor": lambda b, x, y: b.Abs(b.Sub(x, y)),
}


def compare(b: Builder, op: str, x: Value, y: Value) -> Value:
    infinite = any(value.is_constant and bounds(value).largest == math.inf for value in (x, y))
    require(not infinite and x is not y, "without BOOL, a comparison can't test for infinity or NaN")
    require(not (may_make_nan(x) or may_make_nan(y)), "without BOOL, NaN can't be compared")
    b.note("Comparing by subtraction assumes that no operand is NaN, and that two infinities never meet.")
    return COMPARISONS[op](b, x, y)


def select(b: Builder, mask: Value, x: Value, y: Value) -> Value:
    require(not (may_make_nan(x) or may_make_nan(y)), "without BOOL, a NaN that is not chosen would get through")
    b.note("Choosing by arithmetic assumes that the values not chosen are not NaN.")
    rest = _not(b, mask)
    if max(bounds(x).largest, bounds(y).largest) < math.inf:
        return b.Add(b.Mul(mask, x), b.Mul(rest, y))
    # 0 * inf would be NaN. The gate is +inf where x is chosen, and -inf elsewhere.
    gate = b.Sub(b.Log(mask), b.Log(rest))
    return b.Max(b.Min(gate, x), b.Min(b.Neg(gate), y))
