"""With `--precision fp16`, a tensor passes 65504 on the inputs that `repair` ran, as the area of a 400 x 400 box does.

In the engine it becomes infinite, and what follows is NaN or 0. TensorRT gives no error. `check` runs no model, so only
`repair` finds this. It measures on `--inputs`, or else on seeded inputs within each `--range`.

From 8.4 the layers around the tensor stay in FP32. Before, no layer can be pinned. Where the tensor is made of sums and
products, and ends in a quotient, a root or a comparison, `repair` computes it smaller by a power of two, exactly:

    inter / (w * h)   ->   (inter / 16) / (w / 16 * h)

Otherwise it is an error. Scale the values down in the model, or build in FP32.
"""

import math
from collections.abc import Iterator

from onnxfix import ops
from onnxfix.engine import Builder, Context, Node, Problem, Replacement, Value, require
from onnxfix.model.dtypes import FLOAT16_MAX, FLOATS

ID = "fp16-overflow"
OPS = (*ops.COMPARISONS, "Div", "Mul", "Sqrt")
COST = 20
ALWAYS = True

_HEADROOM = 4  # other inputs may give more than those that were run
_SMALLEST_FACTOR = 2.0**-14  # the least that FP16 holds with all its digits
_DEEPEST = 32
# Multiplying these inputs by a positive factor multiplies the result by it.
_ALL_INPUTS = ("Add", "Clip", "Concat", "Max", "Mean", "Min", "Sub", "Sum", "Where")
_FIRST_INPUT = (ops.MOVING - {"Split"}) | {
    "Abs",
    "Div",
    "Neg",
    "ReduceMax",
    "ReduceMean",
    "ReduceMin",
    "ReduceSum",
    "Relu",
}


def _magnitude(value: Value, ctx: Context) -> float:
    return ctx.measured.magnitudes.get(value.name, 0)


def _largest_operand(node: Node, ctx: Context) -> Value:
    return max(node.operands, key=lambda value: _magnitude(value, ctx))


def find(node: Node, ctx: Context) -> Iterator[Problem]:
    if (
        not ctx.measured.magnitudes
        or node.output.name not in ctx.measured.magnitudes
        or _magnitude(node.output, ctx) > FLOAT16_MAX
    ):
        return
    value = _largest_operand(node, ctx)
    if _magnitude(value, ctx) > FLOAT16_MAX and value.producer:
        # Whether that harms the outputs is measured after the repair.
        message = f"The tensor {value.name} reaches {_magnitude(value, ctx):.3g}, which is infinite in FP16."
        yield Problem(message, severity="info", stage="result", tensor=value.name)


def _scaled(b: Builder, value: Value, factor: float, depth: int = 0) -> Value:
    """The value times the factor, computed without any tensor that overflows."""
    value, node = value.current, value.current.producer
    if value.is_constant:
        return b.const(value.array * factor, value)
    if _magnitude(value, b.ctx) <= FLOAT16_MAX / _HEADROOM or node is None:
        require(_magnitude(value, b.ctx) <= FLOAT16_MAX, f"the input {value.name} is itself beyond FP16")
        return value * factor
    require(depth < _DEEPEST, f"{value.name} is computed in too many steps")
    return b.remember((value, factor), lambda: _recomputed(b, node, factor, depth + 1))


def _recomputed(b: Builder, node: Node, factor: float, depth: int) -> Value:
    if node.kind in ("MatMul", "Mul"):
        factors = {node.inputs.index(_largest_operand(node, b.ctx)): factor}
    elif node.kind == "Pow" and node.input(1).is_constant and node.input(1).scalar() == 2:
        factors = {0: math.sqrt(factor)}
    elif node.kind in _FIRST_INPUT:
        factors = {0: factor}
    elif node.kind in _ALL_INPUTS:
        factors = {index: factor for index, value in enumerate(node.inputs) if value and value.dtype in FLOATS}
    else:
        require(_magnitude(node.output, b.ctx) <= FLOAT16_MAX, f"{node.op} can't give {node.output.name} any smaller")
        return node.output * factor
    return b.swap(node, {index: _scaled(b, node.input(index), each, depth) for index, each in factors.items()})[0]


def fix(node: Node, b: Builder) -> Replacement:
    large = _largest_operand(node, b.ctx)
    factor = 4.0 ** -math.ceil(math.log(_magnitude(large, b.ctx) * _HEADROOM / FLOAT16_MAX, 4))  # its root is exact too
    require(factor >= _SMALLEST_FACTOR, f"{large.name} is too far beyond FP16")
    b.note(f"Computes {large.name} {1 / factor:,.0f} times smaller, to stay within the range of FP16.")
    if node.op == "Sqrt":
        return b.Sqrt(_scaled(b, large, factor)) / math.sqrt(factor)
    if node.op == "Mul":
        return b.swap(node, {node.inputs.index(large): _scaled(b, large, factor)})[0] / factor
    return b.copy(node, *(_scaled(b, value, factor) for value in node.operands))
