"""With `--precision fp16`, a normalization that is made of elementary operators squares its input.

The square of 256 is already infinite in FP16, and transformers reach such values, so the engine gives NaN or zeros.
Whether it happens depends on the data, which makes this a warning.

From 8.4 `repair` keeps the square, the mean and the root in FP32. Before, and in a model that is FP16 already, it
divides each row by its largest magnitude before the square and multiplies after the root. That gives the same values in
a safe range, at the cost of one more reduction. It is left out where the values on your `--inputs` stay below 32.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from onnxfix.engine import Builder, Context, Node, Problem, Replacement, Value
from onnxfix.facts.shapes_math import reduced_axes
from onnxfix.model import dtypes

ID = "fp16-square"
OPS = ("Sqrt",)
COST = 20
ALWAYS = True

_AMPLE_ROOM = 32  # an eighth of what overflows


class _Norm(NamedTuple):
    """The parts of `Sqrt(ReduceMean(x * x) + epsilon)`."""

    square: Node
    mean: Node
    add: Node
    epsilon: Value


def _is_square(node: Node) -> bool:
    x, other = node.input(0).current, node.input(1).current
    if node.op == "Mul":
        return other is x
    return other.is_constant and other.scalar() == 2


def _match(sqrt: Node) -> _Norm | None:
    add = sqrt.input(0).made_by("Add")
    if add is None:
        return None
    for variance, epsilon in (add.operands, add.operands[::-1]):
        mean = variance.current.made_by("ReduceMean")
        if mean is None or not mean.attr("keepdims") or not epsilon.is_constant:
            continue
        square = mean.input(0).current.made_by("Pow", "Mul")
        if square and _is_square(square):
            return _Norm(square, mean, add, epsilon)
    return None


def _has_ample_room(x: Value, ctx: Context) -> bool:
    """Only the user's own inputs can show that. A fix may have made x, by subtracting the mean from a measured one."""
    if ctx.options.inputs is None:
        return False
    centering = x.made_by("Sub")
    if x.name not in ctx.measured.magnitudes and centering and centering.input(1).current.made_by("ReduceMean"):
        x = centering.input(0).current
    return ctx.measured.magnitudes.get(x.name, math.inf) < _AMPLE_ROOM


def find(node: Node, ctx: Context) -> Iterator[Problem]:
    norm = _match(node) if ctx.options.precision == "fp16" else None
    if norm is None or norm.square.origin in ctx.model.fp32 or _has_ample_room(norm.square.input(0).current, ctx):
        return
    is_safe_as_it_is = ctx.target.has("strongly-typed") and node.output.dtype != dtypes.FLOAT16
    yield Problem(
        "This square, which is part of a normalization, overflows FP16 for values over 255.",
        advice="Keep these layers in FP32 if the engine gives NaN.",
        severity="info" if is_safe_as_it_is else "warning",
        stage="result",
        node=norm.square,
    )


def fix(node: Node, b: Builder) -> Replacement:
    norm = _match(node)
    assert norm is not None
    if b.target.has("fp32-layers") and node.output.dtype != dtypes.FLOAT16:
        b.keep_in_fp32("the squares of a normalization overflow FP16", norm.square, norm.mean, norm.add, node)
        return b.copy(node)
    x, axes = norm.square.input(0).current, reduced_axes(norm.mean)
    scale = b.Clip(b.ReduceMax(abs(x), axes, keepdims=1), 1, dtypes.FLOAT16_MAX)  # Inf / Inf would be NaN
    scaled = x / scale
    variance = b.ReduceMean(scaled * scaled, axes, keepdims=1) + norm.epsilon / scale / scale
    b.note("Takes one more reduction, to stay within the range of FP16.")
    return b.Sqrt(variance) * scale
