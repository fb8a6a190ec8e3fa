"""Rewrite onnxruntime's QOperator format as DequantizeLinear, the float operator, and QuantizeLinear.

No release has QLinearConv, QLinearAdd, QGemm or their kin. TensorRT makes its own integer layers of that form:

    QLinearAdd(a, b)   ->   QuantizeLinear(Add(DequantizeLinear(a), DequantizeLinear(b)))

A MaxPool, a Reshape or another layer that only moves quantized values gets such a pair too, unless they are symmetric
INT8 already. Whether the pairs can stay is then up to the rules `quantization` and `requantize`.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from onnxfix.engine import Builder, Context, Node, Problem, Replacement, Value, require
from onnxfix.model import dtypes

from ._quantized import is_all_zeros, is_centered, quantizer, source

ID = "q-operator"
COST = 20
ALWAYS = True
FIRST = True


def _emit(b: Builder, op: str, *inputs: object, **attrs: Any) -> Value:
    """The quantizers are judged in the next round, once all their neighbours are in this form."""
    return b.emit(op, *inputs, checked=False, **attrs)[0]


def _per_tensor(b: Builder, parameter: Value) -> Value:
    return b.const(parameter.array.reshape(())) if parameter.is_constant and parameter.shape == (1,) else parameter


def _quantizing(b: Builder, op: str, x: Value, scale: Value, zero: Value, axis: int | None = None) -> Value:
    if scale.size == 1:
        return _emit(b, op, x, _per_tensor(b, scale), _per_tensor(b, zero))
    zeros = zero if zero.size > 1 else b.const(np.broadcast_to(zero.array, scale.static_dims))
    return _emit(b, op, x, scale, zeros, axis=axis)


def _zero(node: Node, b: Builder, index: int, like: Value) -> Value:
    return node.optional(index) or b.const(0, like)


def _moved_in_float(b: Builder, x: Value, scale: Value, zero: Value) -> Value:
    """x -> MaxPool -> DequantizeLinear   becomes   x -> DequantizeLinear -> MaxPool."""
    x = x.current
    if x is source(x) or x.producer is None:
        return _quantizing(b, "DequantizeLinear", x, scale, zero)
    inner = x.producer.input(0).current
    return b.swap(x.producer, {0: _dequantized(b, inner, scale, zero)})[x.producer.outputs.index(x)]


def _dequantized(b: Builder, x: Value, scale: Value, zero: Value, axis: int | None = None) -> Value:
    if scale.size == 1 and _is_moved(x):  # quantizing what was just dequantized gives the same values again
        x = _quantizing(b, "QuantizeLinear", _moved_in_float(b, x, scale, zero), scale, zero)
    return _quantizing(b, "DequantizeLinear", x, scale, zero, axis)


def _is_moved(x: Value) -> bool:
    return source(x.current) is not x.current and quantizer(source(x.current)) is not None


def _operand(node: Node, b: Builder, index: int, axis: int | None = None) -> Value:
    """The input at `index`, which its scale and its zero point follow."""
    x = node.input(index).current
    return _dequantized(b, x, node.input(index + 1), _zero(node, b, index + 2, x), axis and x.axis(axis))


def _result(node: Node, b: Builder, y: Value, index: int) -> Value:
    """The output, whose scale is the input at `index`."""
    return _quantizing(b, "QuantizeLinear", y, node.input(index), _zero(node, b, index + 1, node.output))


def _bias(node: Node, b: Builder, index: int, factor: float = 1) -> Value | None:
    """It is in units of the data's scale times the weights'. TensorRT wants it in float."""
    if (bias := node.optional(index)) is None:
        return None
    scales = node.input(1).array.astype(np.float64).reshape(()) * node.input(4).array.reshape(-1)
    return b.const(bias.array * scales * factor, node.input(1))


def _conv(node: Node, b: Builder) -> Value:
    y = _emit(b, "Conv", _operand(node, b, 0), _operand(node, b, 3, axis=0), _bias(node, b, 8), **node.attrs)
    return _result(node, b, y, 6)


def _matmul(node: Node, b: Builder) -> Value:
    require(node.input(1).rank < 2 and node.input(4).rank < 2, "its scales have batches")
    return _result(node, b, _emit(b, "MatMul", _operand(node, b, 0, -2), _operand(node, b, 3, -1)), 6)


def _gemm(node: Node, b: Builder) -> Value:
    weights = _operand(node, b, 3, axis=0 if node.attr("transB") else 1)
    y = _emit(b, "Gemm", _operand(node, b, 0), weights, _bias(node, b, 6, node.attr("alpha", 1.0)), **node.attrs)
    return _result(node, b, y, 7) if node.optional(7) else y


def _binary(node: Node, b: Builder) -> Value:
    return _result(node, b, _emit(b, node.op.removeprefix("QLinear"), _operand(node, b, 0), _operand(node, b, 3)), 6)


def _unary(node: Node, b: Builder) -> Value:
    x, attrs = _operand(node, b, 0), dict(node.attrs)
    last, op = x.rank - 1, node.op.removeprefix("QLinear")
    if not attrs.pop("channels_last", 0):
        return _result(node, b, b.emit(op, x, **attrs)[0], 3)
    y = b.emit(op, b.transpose(x, [0, last, *range(1, last)]), **attrs)[0]
    return _result(node, b, b.transpose(y, [0, *range(2, x.rank), 1]), 3)


def _softmax(node: Node, b: Builder) -> Value:
    """It means what Softmax does at the opset that its attribute names."""
    x = _operand(node, b, 0)
    softmax = Node("Softmax", [x], [b.new_value("Softmax")], {"axis": node.attr("axis", -1)}, node.attrs["opset"])
    return _result(node, b, b.place(softmax)[0], 3)


def _concat(node: Node, b: Builder) -> Value:
    parts = [_operand(node, b, index) for index in range(2, len(node.inputs), 3)]
    return _result(node, b, b.Concat(*parts, axis=node.attrs["axis"]), 0)


def _where(node: Node, b: Builder) -> Value:
    return _result(node, b, b.Where(node.input(0), _operand(node, b, 1), _operand(node, b, 4)), 7)


_FORMULAS: dict[str, Callable[[Node, Builder], Value]] = {
    "QLinearConv": _conv,
    "QLinearMatMul": _matmul,
    "com.microsoft::QGemm": _gemm,
    "com.microsoft::QLinearAdd": _binary,
    "com.microsoft::QLinearAveragePool": _unary,
    "com.microsoft::QLinearConcat": _concat,
    "com.microsoft::QLinearGlobalAveragePool": _unary,
    "com.microsoft::QLinearLeakyRelu": _unary,
    "com.microsoft::QLinearMul": _binary,
    "com.microsoft::QLinearSigmoid": _unary,
    "com.microsoft::QLinearSoftmax": _softmax,
    "com.microsoft::QLinearWhere": _where,
}
OPS = (*_FORMULAS, "DequantizeLinear")


def _can_stay_quantized(node: Node, ctx: Context) -> bool:
    """Where it can't, ONNX's own two operators are better off with the exact formula of `integer-layers`."""
    if ctx.options.precision == "int8":
        return True
    return ctx.target.has("quantize-layers") and all(is_centered(node.input(index)) for index in (2, 5, 7))


def _stands_apart(node: Node, ctx: Context) -> bool:
    """Whether layers lie between a DequantizeLinear and its quantizer, and the two have to be rewritten as a pair."""
    x, zero = node.input(0), node.optional(2)
    if not (_is_moved(x) and node.input(1).size == 1 and zero and zero.is_constant):
        return False
    if x.dtype == dtypes.INT8 and is_all_zeros(zero):
        return ctx.options.precision == "int8" and not ctx.target.has("quantize-layers")
    return ctx.options.precision == "int8" or (ctx.target.has("quantize-layers") and is_centered(zero))


def find(node: Node, ctx: Context) -> Iterator[Problem]:
    if node.op in ctx.options.plugins:
        return
    if node.kind in _FORMULAS and (node.domain or _can_stay_quantized(node, ctx)):
        yield Problem(f"{node.op} is a float layer between quantizers.", severity="info")
    elif node.op == "DequantizeLinear" and _stands_apart(node, ctx):
        yield Problem("The layers before this DequantizeLinear move quantized values.", severity="info")


def fix(node: Node, b: Builder) -> Replacement:
    return _FORMULAS[node.kind](node, b) if node.kind in _FORMULAS else _operand(node, b, 0)
