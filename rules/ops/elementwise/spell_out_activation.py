"""Spell out an activation in older operators.

Gelu and Mish come with TensorRT 10.0, HardSwish and Shrink with 8.4, Celu with 8.0, PRelu with 6.0 and Swish with 11.0.
`repair` writes each as its formula, which TensorRT fuses into one kernel again.
"""

import math

from onnxfix.engine import Builder, Node, Replacement, Value
from onnxfix.idioms.exact import is_half, require_exact_as_float
from onnxfix.idioms.masks import above
from onnxfix.model.dtypes import FLOAT, FLOATS, INTEGERS

from ._lowering import Formula, apply

ID = "spell-out-activation"
COST = 30


def _gelu(b: Builder, node: Node, x: Value) -> Value:
    if node.attr("approximate") == "tanh":
        gate = b.Tanh((x + b.Pow(x, 3) * 0.044715) * math.sqrt(2 / math.pi))  # the form that TensorRT fuses
    else:
        gate = b.Erf(x / math.sqrt(2))
    return x * 0.5 * (gate + 1)


def _celu(b: Builder, node: Node, x: Value) -> Value:
    alpha = node.attr("alpha")
    if alpha == 1:
        return b.Elu(x)
    if alpha > 0:
        return b.Elu(x / alpha) * alpha
    return b.Relu(x) + (b.Exp(b.Relu(-x) / -alpha) - 1) * alpha


def _shrink(b: Builder, node: Node, x: Value) -> Value:
    limit, bias = node.attr("lambd"), node.attr("bias")
    if limit < 0:
        return b.Where(x < -limit, x + bias, x - bias)
    is_high, is_low = above(b, x, limit), above(b, x, limit, -1.0)  # 1 or 0, for x > limit and x < -limit
    kept = x * (is_high + is_low)
    if not bias:
        return kept
    return kept + (is_low - is_high) * bias


def _prelu(b: Builder, node: Node, x: Value, slope: Value) -> Replacement:
    def leaky() -> Replacement:
        is_one_number = slope.is_constant and slope.size == 1
        return b.LeakyRelu(x, alpha=slope.scalar()) if is_one_number else None

    return b.first(leaky, lambda: b.Relu(x) - b.Relu(-x) * slope)


def _swish(b: Builder, node: Node, x: Value) -> Value:
    return x * b.Sigmoid(x * node.attr("alpha", 1.0))


_FORMULAS: dict[str, Formula] = {
    "Celu": _celu,
    "Gelu": _gelu,
    "HardSwish": lambda b, _, x: x * b.HardSigmoid(x, alpha=1 / 6, beta=0.5),
    "Mish": lambda b, _, x: x * b.Tanh(b.Softplus(x)),
    "PRelu": _prelu,  # type: ignore[dict-item]
    "Shrink": _shrink,
    "Swish": _swish,
    "ThresholdedRelu": lambda b, node, x: b.Where(x > node.attr("alpha", 1.0), x, 0),
}
OPS = tuple(_FORMULAS)


def fix(node: Node, b: Builder) -> Replacement:
    x = node.input(0)
    if node.op == "Shrink" and x.dtype in INTEGERS:  # its attributes are floats, so it computes in float
        if is_half(b):
            require_exact_as_float(b, x, fraction_bits=2)
        return b.cast(_shrink(b, node, b.cast(x, FLOAT)), x.dtype)
    return apply(_FORMULAS[node.op], node, b) if x.dtype in FLOATS else None
