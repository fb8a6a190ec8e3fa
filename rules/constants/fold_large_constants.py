"""Fold a refused node whose constant result is large.

This is the last resort, where no other rewrite works: the file grows by the size of the result, up to 256 MB.
"""

from onnxfix.engine import Builder, Node, Replacement

from ._folding import folded, is_foldable

ID = "fold-large-constants"
COST = 95


def fix(node: Node, b: Builder) -> Replacement:
    # A layer such as Conv is better off with an Identity before it, which `input-must-be-tensor` adds.
    if not node.output.is_constant or not is_foldable(node, b.ctx):
        return None
    return folded(node, b)
