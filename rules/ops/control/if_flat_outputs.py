"""Let an If give vectors where its branches differ along one axis, and restore their shape behind it.

    If(then: [B,6,P+S,64], else: [B,6,S,64])  ->  Reshape(If(then: [?], else: [?]), [B,6,-1,64])

TensorRT-RTX lets the data choose between two sizes only in a tensor that has no other dynamic axis. The caches of a
merged decoder have one: the batch. The other axes must be the same in both branches, and must not be empty.
"""

import numpy as np

from onnxfix.engine import Builder, Dim, Graph, Node, NotStatic, Replacement, Unknown, Value, require
from onnxfix.model.dims import at_least
from onnxfix.model.graph import alike

from ._branch_sizes import sizes_meet_control_flow
from ._nesting import needed_nodes

ID = "if-flat-outputs"
OPS = ("If",)
COST = 65

_BRANCHES = ("then_branch", "else_branch")


def _equal_sizes(branch: Graph, result: Value, axis: int) -> list[Dim]:
    """The sizes that an axis has if its branch is taken: the parts of a Concat there agree on their other axes."""
    sizes = [result.dims[axis]]
    for node in reversed(needed_nodes(branch, [result])):
        if node.kind != "Concat" or any(part.shape is None for part in node.operands):
            continue
        joined = node.output.axis(node.attr("axis"))
        for other, dims in enumerate(zip(*(part.current.dims for part in node.operands), strict=True)):
            if other != joined and any(dim in sizes for dim in dims):
                sizes += dims
    return sizes


def _shared_dims(node: Node, position: int) -> list[Dim] | None:
    """The shape of one output, with -1 where the branches differ. None if the output needs no change."""
    branches = [node.attrs[name] for name in _BRANCHES]
    then, otherwise = (branch.outputs[position].current for branch in branches)
    require(then.rank == otherwise.rank, "its branches give different ranks")
    shared: list[Dim | None] = []
    for axis in range(then.rank):
        in_then, in_else = _equal_sizes(branches[0], then, axis), _equal_sizes(branches[1], otherwise, axis)
        shared.append(next((dim for dim in in_then if dim in in_else), None))
    if then.rank == 1 or None not in shared:
        return None
    require(shared.count(None) == 1, "its branches may differ along several axes")
    if not all(dim is None or at_least(dim, 1) for dim in shared):
        raise NotStatic("an axis that both branches share may be empty")
    return [-1 if dim is None else dim for dim in shared]


def _flattened(b: Builder, branch: Graph, positions: list[int]) -> Graph:
    outputs, nodes = list(branch.outputs), list(branch.nodes)
    for position in positions:
        operands = [outputs[position], b.const(np.array([-1], np.int64))]
        outputs[position] = b.new_value("flat")
        outputs[position].is_output = True
        nodes.append(Node("Reshape", operands, [outputs[position]], {}, b.ctx.opset, b.root.origin))
    return Graph([], outputs, branch.initializers, nodes, branch.proto)


def _sizes_may_differ(node: Node, b: Builder) -> bool:
    """A vector would hide from the rules that two static sizes differ, which most releases refuse."""
    if b.target.has("builds-branches-of-other-sizes"):
        return not sizes_meet_control_flow(node, b.ctx)
    pairs = zip(*(node.attrs[name].outputs for name in _BRANCHES), strict=True)
    return b.target.has("if-sizes-may-differ") and all(alike(one.current, other.current) for one, other in pairs)


def fix(node: Node, b: Builder) -> Replacement:
    if not _sizes_may_differ(node, b):
        return None
    shapes, obstacles = {}, []
    for position in range(len(node.outputs)):
        try:
            if dims := _shared_dims(node, position):
                shapes[position] = dims
        except Unknown as reason:  # that output stays as it is, and the rules judge whether it may
            obstacles.append(reason)
    if obstacles and not shapes:
        raise obstacles[0]
    if not shapes:
        return None
    sizes = {position: b.sizes(dims) for position, dims in shapes.items()}
    flat = node.copy()
    flat.attrs = {name: _flattened(b, node.attrs[name], list(shapes)) for name in _BRANCHES}
    results = b.inline(Graph([], flat.outputs, [], [flat]))
    return [b.Reshape(result, sizes[at]) if at in sizes else result for at, result in enumerate(results)]
