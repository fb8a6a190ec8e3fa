"""The steps of `--nms`, on a whole graph."""

from onnxfix import ops
from onnxfix.engine import Builder, Context, Node, Unknown, Value, require
from onnxfix.engine.sketchpad import sketchpad
from onnxfix.facts import refresh
from onnxfix.model.dims import shape_text
from onnxfix.model.exporter import value_info
from onnxfix.model.pruning import prune

from ._guards import inline_guarded_branches
from ._padding import pad_node
from ._ragged import Ragged, rows_axis
from ._rows import Rows, filled
from ._suppression import differences


class Declined(Exception):
    def __init__(self, node: Node, reason: Unknown) -> None:
        self.node, self.reason = node, reason


def give_fixed_sizes(ctx: Context) -> list[str]:
    """Edit the model, and return what to tell the user. Where it declines, the model is spoiled."""
    inline_guarded_branches(ctx)
    graph = ctx.graph
    has_nms = any(node.kind == "NonMaxSuppression" for node in graph.nodes)
    with sketchpad(ctx) as b:
        ragged = Ragged(b)
        try:
            for node in graph.nodes:
                b.root = node
                _rewrite(node, b, ragged)
            graph.outputs = _outputs(graph.outputs, b, ragged)
        except Unknown as reason:
            raise Declined(b.root, reason) from None
    graph.nodes, ctx.model.detections = b.nodes, ragged.record
    prune(graph)
    refresh(ctx.model)
    messages = [differences(b, ragged.record.cap)] if has_nms else []
    for count, axes in ragged.record.padded.items():
        outputs = ", ".join(value.name + shape_text(value.dims) for value in graph.outputs if value.name in axes)
        messages.append(f"Padded with zeros: {outputs}. The new output {count} says how many rows count.")
    return ["Gave the post-processing fixed sizes.", *messages]


def _rewrite(node: Node, b: Builder, ragged: Ragged) -> None:
    inner = (each for graph in node.inner_graphs for each in graph.walk())
    is_touched = any(map(ragged.is_changed, node.reads())) or any(each.kind in ops.SIZED_BY_DATA for each in inner)
    require(not (is_touched and node.inner_graphs), "the detections are handled inside it")
    start = len(b.nodes)
    if ragged.is_affected(node):
        pad_node(node, ragged)
    elif is_touched:
        for value in node.operands:
            ragged.data(value)  # declines for positions, and notes what the post-processing reads
        ragged.copy(node)
    else:
        b.nodes.append(node)
        return
    for made in b.nodes[start:]:
        made.name = b.ctx.model.fresh(f"{node.name or node.op}/{made.op}")


def _outputs(old_outputs: list[Value], b: Builder, ragged: Ragged) -> list[Value]:
    """The same names in the same order, and then the counts."""
    outputs, padded = [], dict[Rows, dict[str, int]]()
    for old in old_outputs:
        b.root = old.producer or b.root
        if not ragged.is_changed(old):
            outputs.append(old)
        elif (axis := rows_axis(old)) is None:
            outputs.append(_as_output(b, ragged.data(old), old.name))
            ragged.record.fixed.append(old.name)
        else:
            x, rows = ragged.compact(old)
            outputs.append(_as_output(b, filled(b, x, axis, rows, 0), old.name))
            padded.setdefault(rows, {})[old.name] = axis
    for rows, axes in padded.items():
        outputs.append(_as_output(b, ragged.layouts.count(rows), b.ctx.model.fresh("num_detections")))
        ragged.record.padded[outputs[-1].name] = axes
    return outputs


def _as_output(b: Builder, value: Value, name: str) -> Value:
    is_new = value.producer is not None and value.producer in b.nodes[-1:] and not value.is_output
    output = value if is_new else b.Identity(value)
    output.name, output.is_output = name, True
    output.declared = value_info(output)
    return output
