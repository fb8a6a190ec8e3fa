"""Drop the If that skips NMS where there are no boxes, as in torchvision. Padded boxes are never empty."""

from onnxfix.engine import Context, Graph, Node, Value
from onnxfix.engine.sketchpad import sketchpad
from onnxfix.facts import refresh
from onnxfix.model.dims import depends_on_data
from onnxfix.model.pruning import prune


def inline_guarded_branches(ctx: Context) -> None:
    graph = ctx.graph
    if not any(map(_guarded_branch, graph.nodes)):
        return
    with sketchpad(ctx) as b:
        for node in graph.nodes:
            if branch := _guarded_branch(node):
                b.root = node
                for old, new in zip(node.outputs, b.inline(branch), strict=True):
                    old.replacement = copy = b.Identity(new)
                    copy.name, copy.declared, copy.is_output = old.name, old.declared, old.is_output
            else:
                b.nodes.append(node)
    graph.nodes, graph.outputs = b.nodes, [value.current for value in graph.outputs]
    prune(graph)
    refresh(ctx.model)


def _guarded_branch(node: Node) -> Graph | None:
    """The other branch of an If that gives empty tensors where a count is 0."""
    is_true_if_empty = _tests_for_none(node.input(0)) if node.kind == "If" else None
    if is_true_if_empty is None:
        return None
    names = ("then_branch", "else_branch")
    empty, other = (node.attrs[name] for name in (names if is_true_if_empty else names[::-1]))
    return other if all(0 in (value.shape or ()) for value in empty.outputs) else None


def _tests_for_none(condition: Value) -> bool | None:
    """What the condition is where a size that depends on the data is 0. None if it is no test for that."""
    node = condition.made_by("Cast", "Identity", "Not", "Equal", "Greater")
    if node is None:
        return None
    if node.op in ("Equal", "Greater"):
        if not all(value.is_static and value.size == 1 for value in node.operands):
            return None
        (size,), (number,) = (value.entries() for value in node.operands)
        return node.op == "Equal" if depends_on_data(size) and number == 0 else None
    inner = _tests_for_none(node.input(0))
    return not inner if node.op == "Not" and inner is not None else inner
