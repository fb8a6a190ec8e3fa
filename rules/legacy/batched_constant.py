"""A constant must be repeated for each sample, and TensorRT 5.1 and 6.0 don't know the batch size.

Concat takes no constant (`Assertion failed: input.is_tensor()`), and there is no Expand or ConstantOfShape. A class
token and a coordinate grid are the usual cases.

`repair` makes one zero for each sample, by padding a tensor and slicing the padding off, and adds the constant to it.
"""

from collections.abc import Iterator

import numpy as np

from onnxfix.engine import Builder, Context, Dim, Node, Problem, Replacement, Value, require, sizes
from onnxfix.model.dims import product
from onnxfix.model.dtypes import FLOATS

from .carrier import carry, locate
from .view import has_batch, is_legacy, legacy_fix, misread, padded, refused

ID = "batched-constant"
OPS = ("Concat", "ConstantOfShape", "Expand", "Tile")
COST = 22
GENERAL = True


def find(node: Node, ctx: Context) -> Iterator[Problem]:
    if node.op != "Concat" or not is_legacy(ctx):
        return
    if any(map(ctx.is_weights, node.operands)):
        yield refused(f"{ctx.target} can't Concat a constant.", "input.is_tensor()")
    elif has_batch(node.output) and not all(map(has_batch, node.operands)):
        yield misread(f"{ctx.target} can't Concat a constant, which has no batch, with a tensor that has one.")


def _zeros(b: Builder, like: Value) -> Value:
    """One zero for each sample. Unlike a product with 0, this stays 0 beside a NaN."""
    place = locate(like)
    row = b.slice(carry(b, like, [1, 1, product(place.sample(like.dims))]), 3, 0, 1)
    return b.slice(b.Pad(row, [0, 0, 0, 0, 0, 0, 0, 1]), 3, 1, 2)


def _repeated(b: Builder, array: np.ndarray, dims: tuple[Dim, ...], like: Value) -> Value:
    array = array.reshape(padded(array.shape, len(dims)))  # type: ignore[arg-type]
    require((array == array[:1]).all(), "a constant differs from sample to sample")
    require(all(isinstance(dim, int) for dim in dims[1:]), "more than the batch is dynamic")
    zeros = b.reshape(b.remember(("zeros", like), lambda: _zeros(b, like)), [dims[0], *[1] * (len(dims) - 1)])
    return b.Add(zeros, b.const(np.broadcast_to(array[:1], (1, *dims[1:]))))  # type: ignore[arg-type]


def _sample(node: Node) -> np.ndarray | None:
    """What a node that only repeats a constant gives for one sample."""
    if node.op == "ConstantOfShape":
        return np.zeros((), np.float32) if "value" not in node.attrs else node.attrs["value"].array.reshape(())
    x, dims = node.input(0), node.output.dims
    if not x.is_constant:
        return None
    if node.op == "Expand":
        return x.array
    return np.tile(x.array, [1, *(node.output.static(axis) // x.static(axis) for axis in range(1, len(dims)))])


@legacy_fix
def fix(node: Node, b: Builder) -> Replacement:
    result = node.output
    if result.is_constant or result.dtype not in FLOATS or not result.rank:
        return None
    if node.op == "Concat":
        like = next(filter(has_batch, node.operands), None)
        if like is None or not any(part.is_constant for part in node.operands):
            return None
        parts = [part for part in node.operands if 0 not in part.dims]
        parts = [
            _repeated(b, part.array, (like.dims[0], *part.dims[1:]), like) if part.is_constant else part
            for part in parts
        ]
        return b.concat(parts, node.attr("axis", 1)) if result.axis(node.attr("axis", 1)) else None
    sample = _sample(node)
    if sample is None:
        return None
    fitting = (x for x in sizes.at_hand(b) if has_batch(x) and x.dtype == result.dtype and x.shape)
    like = next((x for x in fitting if x.dims[0] == result.dims[0]), None)
    return like and _repeated(b, sample, result.dims, like)
