"""Say Hardmax as a comparison of each position with ArgMax."""

import numpy as np

from onnxfix.engine import Builder, Node, Replacement
from onnxfix.model.dtypes import FLOAT

ID = "hardmax-by-argmax"
OPS = ("Hardmax",)
COST = 30


def fix(node: Node, b: Builder) -> Replacement:
    x = node.input(0)
    axis = x.axis(node.attr("axis"))
    if node.opset < 13 and axis < x.rank - 1:
        return None  # softmax-axis merges the axes first
    length = x.dims[axis]
    if isinstance(length, int):
        positions = b.const(np.arange(length, dtype=np.float32))
    else:
        positions = b.cast(b.Range(0, b.Squeeze(b.sizes([length]), [0]), 1), FLOAT)
    positions = b.reshape(positions, [length if other == axis else 1 for other in range(x.rank)])
    distance = b.Abs(b.Sub(b.cast(b.ArgMax(x, axis=axis, keepdims=1), FLOAT), positions))
    return b.cast(b.Relu(b.Sub(1, distance)), x.dtype)
