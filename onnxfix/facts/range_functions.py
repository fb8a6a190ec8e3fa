"""The range of each operator's result, from the ranges of its data operands."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from .. import ops
from ..model import dtypes
from ..model.dims import LONGEST_AXIS, Dim, longest, may_be_empty, product, upper_bound
from ..model.graph import Node, Value
from ..model.interval import UNKNOWN, ZERO, Range, array_range, type_range, union
from .shapes_math import reduced_axes

RangeFunction = Callable[..., Range]  # (node, *ranges of its data operands)

POSITIONS = Range(0, dtypes.INT32_MAX, whole=True)

_FUNCTIONS: dict[str, RangeFunction] = {}
_WITHOUT_DATA = ops.ARG_REDUCTIONS | ops.MEASURING | {"ConstantOfShape", "EyeLike", "NonMaxSuppression", "NonZero"}
_DATA_FIRST = ops.MOVING | ops.RANKING | ops.REDUCTIONS | ops.CASTS | {"CumSum", "Resize", "Trilu", "Upsample"}
_DATA_POSITIONS = {"OneHot": (2,), "Pad": (0, 2), **dict.fromkeys(ops.SCATTERING, (0, 2))}
_HALF_ROUNDING = Range(1 - 2**-7, 1 + 2**-7)  # the most that rounding to 16 bits scales a number by
_LARGEST_INTEGER_EXPONENT = 15  # whose power of any integer still fits a Python float
_LARGEST_EXPONENT = {dtypes.FLOAT16: 11, dtypes.FLOAT: 88, dtypes.DOUBLE: 709}  # that Exp takes without overflowing


def data_operands(node: Node) -> list[Value]:
    """The operands whose values reach the result: not indices, sizes or axes."""
    if node.op in _WITHOUT_DATA:
        return []
    if node.op in _DATA_FIRST:
        return node.operands[:1]
    positions = _DATA_POSITIONS.get(node.op, range(len(node.inputs)))
    return [value for position in positions if (value := node.optional(position))]


def result(node: Node, operands: list[Range]) -> Range:
    return _FUNCTIONS.get(node.op, _unbounded)(node, *operands)


def _range_of(*names: str) -> Callable[[RangeFunction], RangeFunction]:
    def register(function: RangeFunction) -> RangeFunction:
        _FUNCTIONS.update(dict.fromkeys(names, function))
        return function

    return register


def _unbounded(node: Node, *operands: Range) -> Range:
    """For an operator that gives finite results for finite operands, and of which no more is known."""
    if not all(operand.is_finite for operand in operands):
        return UNKNOWN
    return Range(whole=node.op in ops.KEEPING_WHOLE and all(operand.whole for operand in operands))


# Moving and choosing


@_range_of(*ops.MOVING, *ops.CASTS, "Concat", "OneHot")
def _among_operands(node: Node, *operands: Range) -> Range:
    return union(*operands) if operands else ZERO


@_range_of("Resize")
def _resized(node: Node, x: Range) -> Range:
    return x if picks_nearest(node) else _unbounded(node, x)


def picks_nearest(resize: Node) -> bool:
    """Whether every element of its output is one of its input."""
    return resize.attr("mode") == "nearest" and resize.attr("coordinate_transformation_mode") != "tf_crop_and_resize"


@_range_of(*ops.RANKING)
def _ranked(node: Node, x: Range) -> Range:
    if any(map(may_be_empty, node.input(0).shape or ())):  # the greatest of no elements is -Inf
        return replace(x, low=-math.inf, high=math.inf, may_be_inf=True)
    return x


@_range_of("CenterCropPad", "Pad", "Trilu")
def _filled(node: Node, x: Range, fill: Range = ZERO) -> Range:
    if node.op == "CenterCropPad":
        return union(x, ZERO)
    return union(x, fill) if node.attr("mode", "constant") == "constant" else x


@_range_of(*ops.SCATTERING)
def _scattered(node: Node, *operands: Range) -> Range:
    only_chooses = node.attr("reduction", "none") in ("none", "max", "min")
    return union(*operands) if only_chooses else _unbounded(node, *operands)


@_range_of("Where")
def _chosen(node: Node, condition: Range, *branches: Range) -> Range:
    if condition.low == condition.high:
        return branches[0] if condition.low else branches[1]
    either, values = union(*branches), [value.current for value in node.operands[1:]]
    test = node.input(0).current.made_by(*ops.COMPARISONS)
    if test and any(value.current in values for value in test.operands):
        # This is how negative indices are mended, as in where(i < 0, i + n, i). A constant -1 still gets through.
        constants = [branch for branch, value in zip(branches, values, strict=True) if value.is_constant]
        return replace(either, made_negative=any(constant.made_negative for constant in constants))
    return either


@_range_of("Max")
def _greatest(node: Node, *operands: Range) -> Range:
    low, made_negative = max(x.low for x in operands), all(x.made_negative for x in operands)
    return replace(union(*operands), low=low, made_negative=made_negative)


@_range_of("Min")
def _least(node: Node, *operands: Range) -> Range:
    return replace(union(*operands), high=min(x.high for x in operands))


@_range_of("Clip")
def _clipped(node: Node, x: Range, *bounds: Range) -> Range:
    if node.optional(1):
        x = _greatest(node, x, bounds[0])
    if node.optional(2):
        x = _least(node, x, bounds[-1])
    return x


@_range_of("Relu")
def _rectified(node: Node, x: Range) -> Range:
    return _greatest(node, x, ZERO)


# Comparisons and logic, whose results are 0 and 1


def _truth(always: bool, never: bool) -> Range:
    return Range(1 if always else 0, 0 if never else 1, whole=True)


def _is_tie(one: float, other: float) -> bool:
    return one == other and abs(one) < 2**53  # beyond that, bounds are too rough to tell


@_range_of(*ops.COMPARISONS)
def _compared(node: Node, x: Range, y: Range) -> Range:
    if node.op in ("Less", "LessOrEqual"):
        x, y = y, x
    if x.may_be_nan or y.may_be_nan:
        return _truth(always=False, never=False)
    above, below = x.low > y.high, x.high < y.low
    if node.op == "Equal":
        return _truth(always=False, never=above or below)
    if node.op in ("Greater", "Less"):
        return _truth(always=above, never=below or _is_tie(x.high, y.low))
    return _truth(always=above or _is_tie(x.low, y.high), never=below)


_LOGIC: dict[str, Callable[..., object]] = {
    "And": operator.and_,
    "Not": operator.not_,
    "Or": operator.or_,
    "Xor": operator.xor,
}


@_range_of(*ops.LOGIC)
def _combined(node: Node, *operands: Range) -> Range:
    cases = itertools.product(*({bool(x.low), bool(x.high)} for x in operands))
    results = [_LOGIC[node.op](*case) for case in cases]
    return _truth(always=all(results), never=not any(results))


# Positions and constants


@_range_of("NonMaxSuppression", "NonZero", "Shape")
def _positions(node: Node) -> Range:
    return positions_in(node.input(0))


@_range_of("Size")
def _count(node: Node) -> Range:
    return POSITIONS


def positions_in(tensor: Value) -> Range:
    """The range of the tensor's dimensions, and so of positions along any of its axes."""
    return POSITIONS.between(0, LONGEST_AXIS if tensor.shape is None else max(map(longest, tensor.shape), default=0))


@_range_of(*ops.ARG_REDUCTIONS)
def position_on_axis(node: Node) -> Range:
    x = node.input(0)
    if not x.shape or node.invalid:
        return positions_in(x)
    return POSITIONS.between(0, max(longest(x.dims[x.axis(node.attr("axis"))]) - 1, 0))


@_range_of("ConstantOfShape")
def _constant(node: Node) -> Range:
    fill = node.attrs.get("value")
    if fill is None:
        return ZERO
    return array_range(fill.array) if fill.dtype in dtypes.NUMPY_NATIVE else UNKNOWN


@_range_of("EyeLike", "Hardmax")
def _zeros_and_ones(node: Node, *_: Range) -> Range:
    return Range(0, 1, whole=True)


@_range_of("Range")
def _counted(node: Node, start: Range, limit: Range, step: Range) -> Range:
    whole = start.whole and step.whole
    gap = 1 if whole and limit.whole else 0  # the limit itself is never reached
    low = start.low if step.low > 0 else min(start.low, limit.low + gap)
    high = start.high if step.high < 0 else max(start.high, limit.high - gap)
    return Range(low, high, whole, made_negative=start.made_negative or step.made_negative)


# Arithmetic


def _corners(function: Callable[[float, float], float], x: Range, y: Range) -> Range:
    """For a function that is monotonic in each operand."""
    corners = [function(a, b) for a in (x.low, x.high) for b in (y.low, y.high)]
    # 0 * Inf and the like: the other corners already span what lies near them.
    corners = [corner for corner in corners if not math.isnan(corner)] or [-math.inf, math.inf]
    return union(x, y).between(min(corners), max(corners))


def _or_nan(found: Range, condition: bool) -> Range:
    return replace(found, may_be_nan=True) if condition else found


def _negated(x: Range) -> Range:
    return replace(x, low=-x.high, high=-x.low, made_negative=True)


def _add(x: Range, y: Range) -> Range:
    return _or_nan(_corners(operator.add, x, y), _opposite_infinities(x, y) or _opposite_infinities(y, x))


def _opposite_infinities(x: Range, y: Range) -> bool:
    return x.may_be_inf and y.may_be_inf and x.high == math.inf and y.low == -math.inf


def _multiply(x: Range, y: Range) -> Range:
    zero_times_inf = (0 in x and y.may_be_inf) or (0 in y and x.may_be_inf)
    return _or_nan(_corners(operator.mul, x, y), zero_times_inf)


def _most_terms(count: Dim) -> int:
    most = upper_bound(count)
    return dtypes.INT32_MAX if most is None else min(most, dtypes.INT32_MAX)  # no tensor has more elements


def _summed(term: Range, count: Dim) -> Range:
    """The sum of that many terms."""
    times = Range(count, count, whole=True) if isinstance(count, int) else Range(0, _most_terms(count), whole=True)
    total = _corners(operator.mul, term, times)
    if not term.whole:  # each addition rounds, so only the sign is certain
        total = total.between(-math.inf if total.low < 0 else 0, math.inf if total.high > 0 else 0)
    return _or_nan(total, _opposite_infinities(term, term))


@_range_of("Add", "Sum")
def _sum(node: Node, *operands: Range) -> Range:
    return reduce(_add, operands)


@_range_of("Neg")
def _negation(node: Node, x: Range) -> Range:
    return _negated(x)


@_range_of("Abs")
def _magnitude(node: Node, x: Range) -> Range:
    return x.between(max(x.low, -x.high, 0), x.largest)


@_range_of("Sub")
def _difference(node: Node, x: Range, y: Range) -> Range:
    if node.input(0).current is node.input(1).current and x.is_finite:  # how ONNX's function bodies write zeros
        return ZERO
    divisor = _divisor_of_remainder(node)
    if divisor and divisor.range:
        return replace(_remainder(x, divisor.range, like=x), made_negative=False)
    return _add(x, _negated(y))


def _divisor_of_remainder(node: Node) -> Value | None:
    """The d of an integer `a - a / d * d`."""
    multiple = node.input(1).current.made_by("Mul")
    quotient = multiple.input(0).current.made_by("Div") if multiple else None
    if multiple is None or quotient is None or node.output.dtype not in dtypes.INTEGERS:
        return None
    dividend, divisor = (value.current for value in quotient.operands)
    is_remainder = dividend is node.input(0).current and divisor is multiple.input(1).current
    return divisor if is_remainder else None


@_range_of("Mul")
def _product(node: Node, x: Range, y: Range) -> Range:
    if node.input(0).current is node.input(1).current:
        x = y = _magnitude(node, x)
    return _multiply(x, y)


@_range_of("Div")
def _quotient(node: Node, x: Range, y: Range) -> Range:
    is_integer = node.output.dtype in dtypes.INTEGERS
    if 0 not in y:
        return _or_nan(replace(_corners(operator.truediv, x, y), whole=False), x.may_be_inf and y.may_be_inf)
    if is_integer:  # dividing by 0 fails, so the quotient is no larger than the dividend
        is_positive = x.low >= 0 and y.low >= 0
        return union(x, y).between(0 if is_positive else -x.largest, x.largest)
    may_be_nan = 0 in x or not (x.is_finite and y.is_finite)
    return replace(UNKNOWN, may_be_nan=may_be_nan, made_negative=x.made_negative or y.made_negative)


@_range_of("Reciprocal")
def _reciprocal(node: Node, x: Range) -> Range:
    return _quotient(node, Range(1, 1), x)


def _remainder(x: Range, divisor: Range, like: Range) -> Range:
    """What is left of a division, with the sign of `like`."""
    both = union(x, divisor)
    largest = max(divisor.largest - 1, 0) if both.whole else divisor.largest
    return replace(both, low=0 if like.low >= 0 else -largest, high=largest, made_negative=like.made_negative)


@_range_of("Mod")
def _modulo(node: Node, x: Range, divisor: Range) -> Range:
    rest = _remainder(x, divisor, like=x if node.attr("fmod") else divisor)
    return _or_nan(rest, node.output.dtype in dtypes.FLOATS and (0 in divisor or x.may_be_inf))


@_range_of("Pow")
def _power(node: Node, base: Range, exponent: Range) -> Range:
    if exponent.low == exponent.high == 2 and not exponent.may_be_nan:
        size = _magnitude(node, base)
        return _multiply(size, size)
    if node.output.dtype in dtypes.INTEGERS and exponent.high <= _LARGEST_INTEGER_EXPONENT:
        largest = min(max(base.largest, 1), 2.0**64) ** max(exponent.high, 0)
        return Range(0 if base.low >= 0 else -largest, largest)
    may_be_nan = base.may_be_nan or exponent.may_be_nan or (base.low < 0 and not exponent.whole)
    may_be_inf = base.may_be_inf or exponent.largest == math.inf or (0 in base and exponent.low < 0)
    is_positive = base.low > 0 or (base.low == 0 and exponent.low >= 0)  # -0 to the power of -1 is -Inf
    return Range(0 if is_positive else -math.inf, math.inf, may_be_inf=may_be_inf, may_be_nan=may_be_nan)


@_range_of("MatMul")
def _matrix_product(node: Node, x: Range, y: Range) -> Range:
    shape = node.input(0).shape
    total = _summed(_multiply(x, y), shape[-1]) if shape else _unbounded(node, x, y)
    return replace(total, made_negative=False)


@_range_of("CumSum")
def _running_sum(node: Node, x: Range) -> Range:
    data, axis = node.input(0), node.input(1)
    length = data.dims[data.axis(axis.scalar())] if data.shape and axis.is_constant else data.own_size(0)
    return _summed(union(x, ZERO), length)


@_range_of("ReduceL1", "ReduceL2", "ReduceMean", "ReduceSum", "ReduceSumSquare")
def _reduced(node: Node, x: Range) -> Range:
    data, axes = node.input(0), node.optional(1)
    is_counted = data.shape is not None and (axes is None or axes.is_constant)
    count = product(data.dims[axis] for axis in reduced_axes(node)) if is_counted else data.own_size(0, least=0)
    if node.op == "ReduceSum":
        return _summed(x, count)
    term = x if node.op == "ReduceMean" else _magnitude(node, x)
    found = _summed(replace(term, whole=False), count)
    return _or_nan(found, node.op == "ReduceMean" and may_be_empty(count) and node.output.dtype in dtypes.FLOATS)


# Functions of one number


def _rounded(function: Callable[[float], float], node: Node, x: Range) -> Range:
    return replace(x, low=float(function(x.low)), high=float(function(x.high)), whole=True)


def _saturating(low: int, node: Node, x: Range) -> Range:
    """For a function whose results lie between `low` and 1."""
    takes_inf = node.op in ("Erf", "HardSigmoid", "Sigmoid", "Sign", "Tanh")
    may_be_nan = x.may_be_nan or (x.may_be_inf and not takes_inf)
    return Range(low, 1, whole=node.op == "Sign", may_be_nan=may_be_nan)


_range_of("Floor")(partial(_rounded, np.floor))
_range_of("Ceil")(partial(_rounded, np.ceil))
_range_of("Round")(partial(_rounded, np.rint))
_range_of("Cos", "Erf", "Sign", "Sin", "Softsign", "Tanh")(partial(_saturating, -1))
_range_of("HardSigmoid", "Sigmoid", "Softmax")(partial(_saturating, 0))


@_range_of("QuantizeLinear")
def _quantized(node: Node, x: Range, scale: Range, zero: Range = ZERO) -> Range:
    room = type_range(node.output.dtype)
    if not (room.whole and x.is_finite and scale.is_finite and scale.low > 0):
        return room
    quotient = _multiply(_multiply(x, Range(1 / scale.high, 1 / scale.low)), _HALF_ROUNDING)
    steps = _add(_rounded(np.rint, node, quotient), zero)
    return room.between(*np.clip([steps.low, steps.high], room.low, room.high).tolist())


@_range_of("DequantizeLinear")
def _dequantized(node: Node, steps: Range, scale: Range, zero: Range = ZERO) -> Range:
    if node.input(0).dtype not in dtypes.INTEGERS:
        return _unbounded(node, steps, scale, zero)
    return _multiply(_add(steps, _negated(zero)), scale)


@_range_of("Sqrt")
def _root(node: Node, x: Range) -> Range:
    low, high = math.sqrt(max(x.low, 0)), math.sqrt(max(x.high, 0))
    return Range(low, high, may_be_inf=x.may_be_inf, may_be_nan=x.may_be_nan or x.low < 0)


@_range_of("Cosh", "Exp", "Sinh")
def _exponential(node: Node, x: Range) -> Range:
    exponent = x.high if node.op == "Exp" else x.largest
    overflows = exponent > _LARGEST_EXPONENT.get(node.output.dtype, 0)
    return Range(-math.inf if node.op == "Sinh" else 0, may_be_inf=overflows, may_be_nan=x.may_be_nan)


@_range_of("Softplus")
def _softplus(node: Node, x: Range) -> Range:
    return Range(0, may_be_inf=x.may_be_inf, may_be_nan=x.may_be_nan)


@_range_of("Log", "ReduceLogSum")
def _logarithm(node: Node, x: Range) -> Range:
    return Range(may_be_inf=x.may_be_inf or x.low <= 0, may_be_nan=x.may_be_nan or x.low < 0)


@_range_of("Acos", "Acosh", "Asin", "Atanh")
def _inverse(node: Node, x: Range) -> Range:
    domain = Range(1, math.inf) if node.op == "Acosh" else Range(-1, 1)
    may_be_inf = x.may_be_inf or node.op == "Atanh"
    return Range(may_be_inf=may_be_inf, may_be_nan=x.may_be_nan or not x.within(domain))
