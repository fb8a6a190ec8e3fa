"""A node computes a constant, from weights or from static dimensions.

Old parsers need many inputs to be weights, and treat anything computed as a tensor, even a Cast of a constant.
Exporters also read sizes at run time that are known beforehand, as in `x.shape[-2:]`.

`repair` always replaces such nodes by their result, also in a model whose other dimensions are dynamic. Layers such as
Conv and Resize are computed by onnxruntime. These stay:

- QuantizeLinear, DequantizeLinear, the integer products and random operators.
- A node whose result would make the file more than 1 MB larger, such as the Transpose of a tied embedding.
- A node that only repeats elements, or casts them to a wider type, and would add more than 16 KB, unless the release
  refuses it.
- Up to 8.2, a comparison that a dynamic shape is computed from, since BOOL weights fail there.
"""

from collections.abc import Iterator

from onnxfix import ops
from onnxfix.engine import Builder, Context, Node, Problem, Replacement, Value
from onnxfix.targets import Target

from ._folding import folded, is_better_computed, is_foldable

ID = "fold-constants"
COST = 0
ALWAYS = True
GENERAL = True

# By how many bytes folding one node may make the file grow.
_MAX_GROWTH = 1 << 20
_MAX_GROWTH_BY_UNPACKING = 16 << 10

_UNPACKING = ops.REPEATING | ops.CASTS | {"ConstantOfShape", "Range"}  # a file is meant to be smaller by these


def _result_bytes(node: Node) -> int:
    return sum(output.nbytes for output in node.outputs if output.name)


def _freed_bytes(weights: Value, node: Node, ctx: Context) -> int:
    """The node's share in weights that go once all their readers are folded, as with the Slices of one matrix."""
    readers = {node, *weights.users}
    if len(readers) == 1:
        return weights.nbytes
    if not all(is_foldable(reader, ctx) for reader in readers):
        return 0
    return weights.nbytes * _result_bytes(node) // max(sum(map(_result_bytes, readers)), 1)


def _fits(node: Node, ctx: Context, most_growth: int) -> bool:
    """Whether folding adds no more than so many bytes to the file."""
    if _result_bytes(node) <= most_growth or (node.op == "Identity" and node.input(0).is_stored):
        return True
    freed = sum(_freed_bytes(value, node, ctx) for value in set(node.operands) if value.is_stored)
    return _result_bytes(node) - freed <= most_growth


def concerns(op: str, target: Target) -> bool:
    return op != "Constant"


def find(node: Node, ctx: Context) -> Iterator[Problem]:
    most_growth = _MAX_GROWTH_BY_UNPACKING if node.op in _UNPACKING else _MAX_GROWTH
    if is_foldable(node, ctx) and _fits(node, ctx, most_growth) and not is_better_computed(node, ctx):
        yield Problem("This node computes a constant, which repair folds.", severity="info")


def fix(node: Node, b: Builder) -> Replacement:
    if not is_foldable(node, b.ctx) or not _fits(node, b.ctx, _MAX_GROWTH):
        return None
    return folded(node, b)
