"""A builder for rewriting many nodes at once."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ..model.arithmetic import active_emit
from ..model.graph import Node, Value
from .attempt import Attempt
from .builder import Builder
from .context import Context
from .problem import require


class Sketchpad(Builder):
    """It leaves every node to the rounds that follow. Set `root` to the node that is being rewritten."""

    def place(self, node: Node, *, checked: bool = True) -> list[Value]:
        outputs = super().place(node, checked=False)
        require(not node.invalid, f"{node.op} would be invalid: {node.invalid}")
        return outputs


@contextmanager
def sketchpad(ctx: Context) -> Iterator[Sketchpad]:
    b = Sketchpad(Attempt(ctx, ctx.model, set()), ctx.graph.nodes[0])
    outer = active_emit.set(b.emit)
    try:
        yield b
    finally:
        active_emit.reset(outer)
