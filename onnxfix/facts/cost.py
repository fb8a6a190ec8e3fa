"""What a model costs: its nodes, its weights, and the multiply-adds of one run."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress

from .. import ops
from ..model import weights
from ..model.dims import Atom, Dim, Sym, product
from ..model.graph import Graph, Node, Unknown, Value
from ..model.input_sizes import is_called_batch
from ..model.needs import SIZE_FUNCTIONS
from ..results import Cost, Totals
from ..settings import Shape
from .size_limits import SizeLimits

_IMAGE_SIDE, _LENGTH = 224, 32
_CONVOLUTIONS = ("Conv", "ConvInteger", "DeformConv", "FusedConv")
_MATRIX_PRODUCTS = ("DynamicQuantizeMatMul", "MatMul", "MatMulInteger", "MatMulIntegerToFloat", "MatMulNBits")


class Sizes:
    """A number for every dimension, once the inputs have shapes. Those that are not given get usual ones."""

    def __init__(self, graph: Graph, given: Mapping[str, Shape]) -> None:
        self._atoms: dict[Atom, int] = {}
        dynamic = [value for value in graph.feeds if value.shape and not value.is_static]
        for value in sorted(dynamic, key=lambda value: value.name not in given):
            sizes = given.get(value.name, ())
            for axis, dim in enumerate(value.dims):
                if isinstance(dim, Sym) and dim.atom:
                    self._atoms.setdefault(dim.atom, sizes[axis] if axis < len(sizes) else _usual_size(value, axis))
        self.shapes = {value.name: tuple(map(self.of, value.dims)) for value in dynamic}

    def of(self, dim: Dim) -> int:
        if not isinstance(dim, Sym):
            return dim
        return sum(factor * math.prod(map(self._of_atom, atoms)) for atoms, factor in dim.terms.items())

    def _of_atom(self, atom: Atom) -> int:
        """A size that no formula gives counts as the least that it can be."""
        if atom not in self._atoms:
            function = SIZE_FUNCTIONS.get(atom.kind)
            self._atoms[atom] = function(*map(self.of, atom.operands)) if function else max(atom.least or 1, 1)
        return self._atoms[atom]

    def multiply_adds(self, node: Node) -> int:
        with suppress(Unknown, IndexError, KeyError):  # not known, or not valid
            return max(self.of(product(node.output.dims)), 0) * max(self.of(terms_per_sum(node)), 0)
        return 0


def _usual_size(value: Value, axis: int) -> int:
    dim = value.dims[axis]
    if axis == 0 or is_called_batch(str(dim)):
        return 1
    if value.rank != 4 or not any(size in (1, 3, 4) for size in (value.dims[1], value.dims[3])):
        return _LENGTH
    return _IMAGE_SIDE


def terms_per_sum(node: Node) -> Dim:
    """How many products go into each element of the output. 0 for a node that is no product of tensors."""
    if node.op in _CONVOLUTIONS:
        return product(node.input(1).dims[1:])
    if node.op == "QLinearConv":
        return product(node.input(3).dims[1:])
    if node.op == "ConvTranspose":
        channels, _, *kernel = node.input(1).dims
        return product([channels, *kernel]) // (node.attr("group") * math.prod(node.attr("strides") or ()))
    if node.op in (*_MATRIX_PRODUCTS, "QLinearMatMul"):
        return node.input(0).dims[-1]
    if node.op in ("FusedGemm", "FusedMatMul", "Gemm", "QGemm"):
        return node.input(0).dims[-2 if node.attr("transA") else -1]
    if node.op in ops.DEFAULT_ACTIVATIONS:  # each gate weighs the input and the state
        input_weights, state_weights = node.input(1).dims, node.input(2).dims
        return input_weights[1] // state_weights[2] * (input_weights[2] + state_weights[2])
    if node.op == "Einsum":
        return _summed_by_einsum(node)
    if node.op in ("Attention", "MultiHeadAttention", "GroupQueryAttention"):
        return _terms_of_attention(node)
    return 0


def _summed_by_einsum(node: Node) -> Dim:
    terms, _, result = node.attrs["equation"].replace(" ", "").partition("->")
    lengths: dict[str, Dim] = {}
    for term, value in zip(terms.split(","), node.operands, strict=False):
        front, _, back = term.partition("...")
        lengths |= dict(zip(front, value.dims, strict=False)) | dict(zip(back[::-1], value.dims[::-1], strict=False))
    return product(length for letter, length in lengths.items() if letter not in result) if "," in terms else 0


def _terms_of_attention(node: Node) -> Dim:
    """Each key is met twice: for its score, and for its value."""
    if node.kind == "com.microsoft::Attention":  # it also projects its input, three times
        return 2 * node.input(0).dims[1] + 3 * node.input(0).dims[2]
    has_cache = len(node.outputs) > 1 and node.outputs[1].shape
    return 2 * (node.outputs[1] if has_cache else node.input(1)).dims[-2]


def cost_of_repair(before: Graph, after: Graph, given: Mapping[str, Shape]) -> Cost:
    usual = Sizes(before, given).shapes
    fixed = [(name, axis) for name, shape in given.items() for axis in range(len(shape))]
    sizes = Sizes(before, SizeLimits.of(before).fitted(usual, fixed))
    return Cost(totals_of(before, sizes), totals_of(after, sizes), sizes.shapes)


def totals_of(graph: Graph, sizes: Sizes) -> Totals:
    """The body of a loop counts once, and both branches of an If count."""
    nodes = [node for node in graph.walk() if node.op != "Constant" and not node.body]
    stored = {value for node in nodes for value in node.operands if value.is_stored and value.name}
    return Totals(len(nodes), sum(map(stored_bytes, stored)), sum(map(sizes.multiply_adds, nodes)))


def stored_bytes(value: Value) -> int:
    return weights.byte_size(value.stored) if value.stored else weights.size_of(value.dtype, value.size)
