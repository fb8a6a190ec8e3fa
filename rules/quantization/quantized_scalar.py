"""A DequantizeLinear reads a constant scalar, as onnxruntime's quantizer leaves for the 2 in `x / 2`.

The parser reshapes a scalar before it dequantizes it, and from 11.0 the builder takes a quantized constant only
straight into DequantizeLinear: `Quantized constant is only allowed before DQ`.

`repair` stores the number as a float, on every release. The layers around it stay quantized.
"""

from collections.abc import Iterator

from onnxfix.engine import Builder, Context, Node, Problem, Replacement
from onnxfix.model import dtypes

from ._quantized import dequantize_in_float

ID = "quantized-scalar"
OPS = ("DequantizeLinear", "com.microsoft::DequantizeLinear")
COST = 20
ALWAYS = True


def find(node: Node, ctx: Context) -> Iterator[Problem]:
    x = node.input(0)
    if not (x.is_stored and x.shape == () and all(value.is_constant for value in node.operands)):
        return
    if ctx.target.has("plain-int8") and x.dtype not in (dtypes.INT32, dtypes.UINT8):  # those two become INT32
        message = f"{ctx.target} can't dequantize the scalar constant {x.name}."
        yield Problem(message, "Quantized constant is only allowed before DQ", stage="build", if_computed=True)
    else:
        yield Problem(f"The quantized scalar {x.name} gains nothing, and can be stored as a float.", severity="info")


def fix(node: Node, b: Builder) -> Replacement:
    return b.stored(dequantize_in_float(b, node))
