"""What the fixes of one attempt share. An attempt repairs one copy of the model at one opset."""

from __future__ import annotations

from collections import Counter
from functools import cached_property

from ..model import schemas
from ..model.graph import Model, Node, Unknown
from . import opset as opsets
from .context import Context
from .rule import OPSET_LIMIT

# How many nodes all fixes together may copy out of the subgraphs of one top-level node. Without a limit, unrolling
# nested loops multiplies their trip counts. The share per node allows a loop of 64 iterations three tries. It is
# divided by the depth, since each level of subgraphs infers a copy again.
_COPIES_ALLOWED = 5_000
_COPIES_PER_NODE = 200
_BLOCKS_OPSET = 21  # 10.0 to 10.5 document 20, and yet take the INT4 blocks that ONNX has only from here


class MoveOpset(BaseException):
    """Start again at another opset. Not an Exception, so that it passes through the rules."""

    def __init__(self, opset: int) -> None:
        self.opset = opset


class Attempt:
    def __init__(self, ctx: Context, original: Model, open_opsets: set[int]) -> None:
        self.ctx, self._original = ctx, original
        self.open_opsets = open_opsets  # those that the model may still be moved to
        self.unvisited: set[Node] = set()  # the nodes that this round's sweep has not finished with
        self._copies: Counter[int] = Counter()

    @cached_property
    def _copies_allowed(self) -> dict[int, int]:
        """By the index of each top-level node of the file."""
        allowed = {}
        for node in self._original.graph.nodes:
            held = sum(1 for graph in node.inner_graphs for _ in graph.walk())
            assert node.origin is not None
            allowed[node.origin.index] = _COPIES_ALLOWED + _COPIES_PER_NODE * held // max(node.nesting, 1)
        return allowed

    def count_copies(self, root: Node, count: int = 1) -> None:
        """Count nodes that a fix of `root` copies out of a subgraph, and decline once there are too many."""
        assert root.origin is not None
        index = root.origin.index
        self._copies[index] += count
        allowed = self._copies_allowed[index]
        if self._copies[index] > allowed:
            raise Unknown(f"writing out its subgraphs would take over {allowed:,} nodes")

    def move_if_better(self, node: Node, errors: int) -> None:
        """Move the whole model to the nearest opset where the node is better off, within what the release documents."""
        ctx, schema = self.ctx, node.schema
        if schema is None or not self.open_opsets or OPSET_LIMIT in ctx.options.ignore:
            return
        lower = range(min(ctx.opset, schema.since) - 1, ctx.target.opset - 1, -1)
        is_in_blocks = node.op == "DequantizeLinear" and node.attr("block_size") and ctx.target.has("quantize-int4")
        higher = range(ctx.opset + 1, max(ctx.target.opset, _BLOCKS_OPSET if is_in_blocks else 0) + 1)
        seen = {schemas.find(node.op, ctx.opset)}
        for opset in (*lower, *higher):
            form = schemas.find(node.op, opset)
            if opset not in self.open_opsets or form in seen:
                continue
            seen.add(form)
            try:
                left = len(ctx.errors(opsets.converted(node, opset)))
            except Unknown:
                continue
            improves_downward = opset < ctx.opset and left < errors and not node.misfit
            if left == 0 or improves_downward:
                # A copy lies outside the graph. Errors that it loses by that alone come from the node's place.
                if not node.misfit and not ctx.errors(node.copy()):
                    return
                raise MoveOpset(opset)
