"""Which pairs of shapes the two branches of an If may give."""

from collections.abc import Iterable

from onnxfix.engine import Context, Dim, Node, Sym, Value
from onnxfix.model.dims import Atom, at_least, leaves
from onnxfix.model.graph import alike

from ._conditions import is_decided_by_data
from ._nesting import enclosing


def are_refused(node: Node, then: Value, otherwise: Value, ctx: Context) -> bool:
    """Whether the release can't give one output for these two shapes."""
    target = ctx.target
    if not target.has("if-layer"):
        return not alike(then, otherwise)
    if not target.has("if-sizes-may-differ"):
        return not alike(then, otherwise) or _differ_at_every_size(then, otherwise)
    if not target.has("builds-branches-of-other-sizes") or then.shape is None or otherwise.shape is None:
        return not alike(then, otherwise)
    return then.rank != otherwise.rank or _builder_fails(node, then, otherwise, ctx)


def _differ_at_every_size(then: Value, otherwise: Value) -> bool:
    """As an empty constant does from a tensor with a batch."""
    pairs = zip(then.shape or (), otherwise.shape or (), strict=False)
    return any(at_least(one - other, 1) or at_least(other - one, 1) for one, other in pairs)


def _builder_fails(node: Node, then: Value, otherwise: Value, ctx: Context) -> bool:
    """Where the data decides between two sizes, the result's size depends on the data, which TensorRT-RTX limits."""
    pairs = list(zip(then.dims, otherwise.dims, strict=True))
    differ = any(_is_sum_of_sizes(one - other) and str(one) != str(other) for one, other in pairs)
    if not differ or not is_decided_by_data(node):
        return False
    # The two caches of a merged decoder share one size: [batch, past + new] and [batch, new].
    share_dynamic_size = any(str(one) == str(other) and isinstance(one, Sym) for one, other in pairs)
    return share_dynamic_size or sizes_meet_control_flow(node, ctx)


def sizes_meet_control_flow(node: Node, ctx: Context) -> bool:
    """Whether the sizes that this If decides are those of a tensor in another If or a loop."""
    return bool(enclosing(node, ctx.graph)) or _sizes_reach_subgraph(node, ctx)


def _sizes_reach_subgraph(node: Node, ctx: Context) -> bool:
    """Whether a later If or loop reads a tensor whose size this If decides."""
    of_branches = _sizes_of(value.current for branch in node.subgraphs for value in branch.outputs)
    decided = _sizes_of(node.outputs) - of_branches
    later = (other for other in ctx.graph.nodes if other.subgraphs and other is not node)
    return any(not decided.isdisjoint(_sizes_of(other.reads())) for other in later)


def _sizes_of(values: Iterable[Value]) -> set[Atom]:
    return {atom for value in values for dim in value.shape or () for atom in leaves(dim)}


def _is_sum_of_sizes(difference: Dim) -> bool:
    """Whether it is written in the sizes of inputs alone. A minimum or an unknown size may hide that it is 0."""
    atoms = [atom for term in difference.terms for atom in term] if isinstance(difference, Sym) else []
    return all(atom.kind == "input" for atom in atoms)
