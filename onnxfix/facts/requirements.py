"""What a node requires of its inputs' sizes. Where it always runs, that holds for every input that the model takes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from .. import ops
from ..model.dims import Dim, Sym, at_least, product
from ..model.graph import CACHED_ELEMENTS, Node
from ..model.learning import learn_at_least, learn_equal
from ..model.needs import Need
from . import grouped_attention
from .shapes_layout import squeezed_axes
from .shapes_reshape import is_never_empty, reshape_entries
from .shapes_sampling import pad_amounts, resized_axes

Requirement = Callable[[Node], Iterator[Need]]  # it runs once the shapes of the outputs are known
REQUIREMENTS: dict[str, Requirement] = {}


def learn_from(node: Node) -> None:
    for size, relation, other in REQUIREMENTS[node.kind](node):
        if relation == "equals":
            learn_equal(size, other)
        elif relation == "is at least" and isinstance(other, int):
            learn_at_least(size, other)
        elif relation == "broadcasts to" and isinstance(size, Sym) and at_least(other, 2):
            learn_at_least(size, 1)  # it is 1 or the other, so over 1 it is the other
            if at_least(size, 2):
                learn_equal(size, other)


def _required_by(*kinds: str) -> Callable[[Requirement], Requirement]:
    def register(function: Requirement) -> Requirement:
        REQUIREMENTS.update(dict.fromkeys(kinds, function))
        return function

    return register


def _none_empty(dims: Sequence[Dim]) -> Iterator[Need]:
    for dim in dims:
        yield Need(dim, "is at least", 1)


def _all_equal(one: Sequence[Dim], other: Sequence[Dim]) -> Iterator[Need]:
    for a, b in zip(one, other, strict=True):
        yield Need(a, "equals", b)


@_required_by("Conv", "ConvInteger", "ConvTranspose", "QLinearConv", "com.microsoft::FusedConv")
def _window_fits(node: Node) -> Iterator[Need]:
    yield from _none_empty(node.output.dims[2:])
    yield Need(node.input(0).dims[1], "is at least", 1)


@_required_by("AveragePool", "GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool", "LpPool", "MaxPool")
def _pooling(node: Node) -> Iterator[Need]:
    yield from _none_empty([*node.input(0).dims[2:], *node.output.dims[2:]])


@_required_by(*ops.BROADCASTING, "Expand")
def _broadcasting(node: Node) -> Iterator[Need]:
    if node.attrs.get("broadcast"):  # before opset 7 the axes are paired in another way
        return
    result = node.output.dims
    for value in node.operands[:1] if node.op == "Expand" else node.operands:
        if value.shape == result:
            continue
        for dim, merged in zip(reversed(value.dims), reversed(result), strict=False):
            if isinstance(dim, Sym) or isinstance(merged, Sym):
                yield Need(dim, "broadcasts to", merged)


@_required_by("Concat")
def _concat(node: Node) -> Iterator[Need]:
    result, axis = node.output.dims, node.output.axis(node.attr("axis", 1))
    for value in node.operands:
        if value.rank == len(result):
            yield from _all_equal(value.dims[:axis] + value.dims[axis + 1 :], result[:axis] + result[axis + 1 :])


@_required_by("MatMul", "MatMulInteger")
def _matmul(node: Node) -> Iterator[Need]:
    yield Need(node.input(0).dims[-1], "equals", node.input(1).dims[-2:][0])


@_required_by("Gemm")
def _gemm(node: Node) -> Iterator[Need]:
    left, right = node.input(0), node.input(1)
    yield Need(left.dims[0 if node.attr("transA") else 1], "equals", right.dims[1 if node.attr("transB") else 0])


@_required_by("Reshape")
def _reshape(node: Node) -> Iterator[Need]:
    old, new, entries = node.input(0).dims, node.output.dims, reshape_entries(node)
    if -1 in entries:  # it has no answer beside an empty axis
        yield from _none_empty([dim for dim, entry in zip(new, entries, strict=True) if entry != -1])
        return
    if is_never_empty(node):
        yield from _none_empty([*old, *new])
    yield Need(product(old), "equals", product(new))


@_required_by("Squeeze")
def _squeeze(node: Node) -> Iterator[Need]:
    yield from _none_empty([node.input(0).dims[axis] for axis in squeezed_axes(node)])


@_required_by("Split")
def _split(node: Node) -> Iterator[Need]:
    data = node.input(0)
    axis = data.axis(node.attr("axis", 0))
    if node.optional(1):
        yield Need(data.dims[axis], "equals", sum(output.dims[axis] for output in node.outputs))


@_required_by("Gather")
def _gather(node: Node) -> Iterator[Need]:
    data, indices = node.operands
    length = data.dims[data.axis(node.attr("axis"))]
    if isinstance(length, int):
        return
    if indices.is_constant and 0 < indices.size <= CACHED_ELEMENTS:
        yield Need(length, "is at least", max(int(indices.array.max()) + 1, -int(indices.array.min())))
    elif at_least(product(indices.dims), 1):
        yield Need(length, "is at least", 1)


@_required_by("Scatter", "ScatterElements")
def _scatter_elements(node: Node) -> Iterator[Need]:
    yield from _all_equal(node.input(1).dims, node.input(2).dims)


@_required_by("ScatterND")
def _scatter_nd(node: Node) -> Iterator[Need]:
    data, indices, updates = node.operands
    yield from _all_equal(updates.dims, indices.dims[:-1] + data.dims[indices.static(-1) :])


@_required_by("GridSample")
def _grid_sample(node: Node) -> Iterator[Need]:
    yield Need(node.input(0).dims[0], "equals", node.input(1).dims[0])
    yield from _none_empty(node.input(0).dims[2:])


@_required_by("TopK")
def _top_k(node: Node) -> Iterator[Need]:
    data, k = node.operands
    if k.is_constant:
        yield Need(data.dims[data.axis(node.attr("axis"))], "is at least", k.scalar())


@_required_by(*ops.ARG_REDUCTIONS)
def _arg_reduction(node: Node) -> Iterator[Need]:
    data = node.input(0)
    if at_least(product(node.output.dims), 1):
        yield Need(data.dims[data.axis(node.attr("axis"))], "is at least", 1)


@_required_by("Pad")
def _pad(node: Node) -> Iterator[Need]:
    """Only a constant can be added to an empty axis."""
    if node.attr("mode") != "constant":
        for dim, amounts in zip(node.input(0).dims, pad_amounts(node), strict=True):
            if any(amount is not None and at_least(amount, 1) for amount in amounts):
                yield Need(dim, "is at least", 1)


@_required_by("Resize")
def _resize(node: Node) -> Iterator[Need]:
    for axis in resized_axes(node):
        if at_least(node.output.dims[axis], 1):
            yield Need(node.input(0).dims[axis], "is at least", 1)


_required_by(grouped_attention.KIND)(grouped_attention.required_sizes)
