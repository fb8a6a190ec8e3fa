"""Shapes of element-wise operators, reductions and matrix products."""

from __future__ import annotations

from collections.abc import Sequence

from ..model.dims import Dim, depends_on_data, not_negative
from ..model.graph import Node, Unknown, Value
from ..ops import ARG_REDUCTIONS, BROADCASTING, REDUCTIONS, SOFTMAXES, UNARY
from .registry import Contradiction, Shape, broadcast, from_data, normal_axes, shape_of


@shape_of(*UNARY, *SOFTMAXES, "CumSum", "Dropout", "PRelu")
def _same(node: Node) -> Shape:
    return node.input(0).dims


@shape_of(*BROADCASTING)
def _broadcast(node: Node) -> Shape:
    if node.attrs.get("broadcast"):  # before opset 7
        return node.input(0).dims
    return broadcast(*(value.dims for value in node.operands))


def reduced_axes(node: Node) -> list[int]:
    """The axes that a Reduce or Arg operator reduces, from the front and in order."""
    rank = node.input(0).rank
    if node.op in ARG_REDUCTIONS:
        return normal_axes([node.attr("axis")], rank)
    if axes := node.optional(1):
        return sorted(set(normal_axes(axes.ints(), rank)))
    return [] if node.attr("noop_with_empty_axes") else list(range(rank))


@shape_of(*REDUCTIONS, *ARG_REDUCTIONS)
def _reduce(node: Node) -> Shape:
    dims, keep, given = node.input(0).dims, node.attr("keepdims"), node.optional(1)
    if given and not given.is_constant:
        return [None] * (len(dims) if keep else len(dims) - given.size)
    axes = reduced_axes(node)
    return [1 if axis in axes else dim for axis, dim in enumerate(dims) if keep or axis not in axes]


@shape_of("TopK")
def _top_k(node: Node) -> Shape:
    dims = list(node.input(0).dims)
    (axis,) = normal_axes([node.attr("axis")], len(dims))
    k = node.input(1).entries()[0] if node.input(1).is_static else None
    follows_sizes = node.input(1).from_shape and not depends_on_data(dims[axis])
    return [*dims[:axis], from_data(node, axis) if k is None and not follows_sizes else k, *dims[axis + 1 :]]


def _check_inner(left: object, right: object) -> None:
    if isinstance(left, int) and isinstance(right, int) and left != right:
        raise Contradiction(f"it multiplies {left} columns by {right} rows")


@shape_of("MatMul")
def _matmul(node: Node) -> Shape:
    a, b = node.input(0).dims, node.input(1).dims
    _check_inner(a[-1], b[-2] if len(b) > 1 else b[0])
    return product_shape(a, b)


def product_shape(a: Sequence[Dim], b: Sequence[Dim]) -> Shape:
    """The shape of a matrix product. A vector contributes no rows, or no columns."""
    rows = [a[-2]] if len(a) > 1 else []
    columns = [b[-1]] if len(b) > 1 else []
    return [*broadcast(a[:-2], b[:-2]), *rows, *columns]


@shape_of("Gemm")
def _gemm(node: Node) -> Shape:
    a: Shape = node.input(0).shape or (None, None)
    b: Shape = node.input(1).shape or (None, None)
    if len(a) != 2 or len(b) != 2:
        raise Contradiction(f"its inputs have ranks {len(a)} and {len(b)}, not 2")
    if node.attr("transA"):
        a = a[::-1]
    if node.attr("transB"):
        b = b[::-1]
    _check_inner(a[1], b[0])
    return [a[0], b[1]]


def _axes_under_ellipsis(term: str, value: Value) -> int:
    return value.rank - len(term.replace("...", "")) if "..." in term else 0


def einsum_terms(node: Node) -> tuple[list[str], str]:
    """One letter per axis of each input and of the output. The axes under `...` get letters from U+0100 on."""
    left, arrow, right = node.attrs["equation"].replace(" ", "").partition("->")
    written = left.split(",")
    if len(written) != len(node.operands):
        raise Contradiction("its equation does not have a term for each input")
    hidden = [_axes_under_ellipsis(term, value) for term, value in zip(written, node.operands, strict=True)]
    batch = "".join(chr(0x100 + axis) for axis in range(max(hidden)))
    terms = [term.replace("...", batch[len(batch) - count :]) for term, count in zip(written, hidden, strict=True)]
    once = "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    return terms, right.replace("...", batch) if arrow else batch + once


@shape_of("Einsum")
def _einsum(node: Node) -> Shape:
    terms, result = einsum_terms(node)
    pairs = [pair for term, v in zip(terms, node.operands, strict=True) for pair in zip(term, v.dims, strict=True)]
    return [broadcast(*([dim] for name, dim in pairs if name == letter))[0] for letter in result]


@shape_of("Range")
def _range(node: Node) -> Shape:
    try:
        (start,), (limit,), (step,) = (value.entries() for value in node.operands)
    except Unknown:
        return [None]
    if start is None or limit is None or not isinstance(step, int | float):
        return [None if all(v.from_shape or v.is_constant for v in node.operands) else from_data(node, 0)]
    if isinstance(limit - start, int | float):
        return [max(int(-((start - limit) // step)), 0)]
    if step <= 0 or any(isinstance(number, float) and not number.is_integer() for number in (start, limit, step)):
        return [None]
    first, last = (int(bound) if isinstance(bound, float) else bound for bound in (start, limit))
    return [(not_negative(last - first) + int(step) - 1) // int(step)]


@shape_of("NonZero")
def _non_zero(node: Node) -> Shape:
    shape = node.input(0).shape
    return [None if shape is None else len(shape), from_data(node, 1)]


@shape_of("NonMaxSuppression")
def _non_max_suppression(node: Node) -> Shape:
    return [from_data(node, 0), 3]


@shape_of("Compress")
def _compress(node: Node) -> Shape:
    if "axis" not in node.attrs:
        return [from_data(node, 0)]
    dims, axis = list(node.input(0).dims), node.input(0).axis(node.attrs["axis"])
    dims[axis] = from_data(node, axis)
    return dims
