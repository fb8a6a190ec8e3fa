"""GridSample's mode has the name that opset 20 gave it, and the release takes that for nearest.

Opset 20 renamed `bilinear` to `linear`, and `bicubic` to `cubic`. The importer knows only the old names, and falls back
to nearest-neighbour with no message. That is in the source of 8.5 to 10.10, and assumed of later releases.

`repair` lowers the opset, leaves the attribute out (linear is the default), or spells out the cubic interpolation.
"""

from collections.abc import Iterator

from onnxfix.engine import Builder, Context, Node, Problem, Replacement

ID = "grid-sample-mode"
OPS = ("GridSample",)
COST = 15


def find(node: Node, ctx: Context) -> Iterator[Problem]:
    target, mode = ctx.target, node.attrs.get("mode")
    if mode in ("linear", "cubic") and node.op in target.operators and not target.has("grid-sample-new-names"):
        message = f'{target} knows this mode only as "bi{mode}", and takes "{mode}" for nearest-neighbour.'
        yield Problem(message, advice="Export at an opset from 16 to 19.", stage="result")


def fix(node: Node, b: Builder) -> Replacement:
    return b.copy(node, mode=None) if node.attr("mode") == "linear" else None
