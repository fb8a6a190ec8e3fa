"""TensorRT 5.1 and 6.0 pad only the last two axes of an image, and only with zeros.

Otherwise they stop with `Assertion failed: onnx_padding.size() == 8`, with one on `onnx_padding[0] == 0`, or with `mode
== "constant" && value == 0`. A Pad that a converter left in NHWC is the usual case.

`repair` reshapes each padded axis into the place of the height, and adds a constant border for another value.
"""

from collections.abc import Iterator

import numpy as np

from onnxfix.engine import Builder, Context, Node, Problem, Replacement, require
from onnxfix.facts.shapes_sampling import pad_amounts
from onnxfix.model.dims import product

from .lift import acted_axes
from .view import has_batch, legacy_find, refused

ID = "legacy-pad"
OPS = ("Pad",)
COST = 20


@legacy_find
def find(node: Node, ctx: Context) -> Iterator[Problem]:
    x, value = node.input(0), node.optional(2)
    if value and value.is_constant and value.scalar() != 0:
        yield refused(f"{ctx.target} pads only with zeros.", 'mode == "constant" && value == 0')
    elif x.rank != 4:
        yield refused(
            f"{ctx.target} pads only tensors of rank 4, and this is {x.describe()}.", "onnx_padding.size() == 8"
        )
    elif min(acted_axes(node), default=2) < 2:
        assertion = "onnx_padding[0] == 0 && onnx_padding[1] == 0 && onnx_padding[4] == 0 && onnx_padding[5] == 0"
        yield refused(f"{ctx.target} pads only the last two axes.", assertion)


def fix(node: Node, b: Builder) -> Replacement:
    x, axes, amounts = node.input(0), acted_axes(node), pad_amounts(node)
    if node.attr("mode") != "constant" or 0 in axes or not has_batch(x):
        return None
    require(all(isinstance(amount, int) for pair in amounts for amount in pair), "its pads are known only at run time")
    result = x
    if x.rank == 4 and 1 not in axes:
        result = b.Pad(x, [pair[side] for side in (0, 1) for pair in amounts]) if axes else x
    else:
        dims = list(x.dims)
        for axis in axes:
            image = b.reshape(result, [dims[0], product(dims[1:axis]), dims[axis], product(dims[axis + 1 :])])
            result = b.Pad(image, [0, 0, amounts[axis][0], 0, 0, 0, amounts[axis][1], 0])
            dims[axis] = result.dims[2]
        result = b.reshape(result, dims)
    value = node.optional(2)
    if value is None or value.scalar() == 0:
        return result
    inside = np.ones([1] * x.rank, bool)
    for axis in axes:
        positions = np.arange(result.static(axis)) - amounts[axis][0]  # type: ignore[operator]
        inside = inside & ((positions >= 0) & (positions < x.static(axis))).reshape(-1, *[1] * (x.rank - axis - 1))
    return b.Add(result, np.where(inside, 0, value.scalar()))
