"""Facts into and out of If, Loop, Scan and calls of local functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..model import dtypes
from ..model.dims import Dim, maximum, symbol
from ..model.graph import Graph, Node, Unknown, Value

InferGraph = Callable[[Graph], None]


def infer(node: Node, infer_graph: InferGraph) -> None:
    try:
        if node.body:
            infer_graph(node.body)
            for output, inner in zip(node.outputs, node.body.outputs, strict=False):
                output.dtype, output.shape = inner.current.dtype, inner.current.shape
        elif node.op == "If":
            _if(node, infer_graph)
        elif node.op == "Loop":
            _loop(node, infer_graph)
        elif node.op == "Scan" and node.opset >= 9:
            _scan(node, infer_graph)
        else:
            raise Unknown(f"nothing is known about what {node.op} gives its subgraphs")
    except (Unknown, KeyError, IndexError, ValueError):
        for graph in node.subgraphs:
            infer_graph(graph)


def _either(value: Value, a: tuple[Dim, ...] | None, b: tuple[Dim, ...] | None) -> tuple[Dim, ...] | None:
    """What holds for both shapes."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else value.own_size(axis, least=0) for axis, (x, y) in enumerate(zip(a, b, strict=True)))


def _if(node: Node, infer_graph: InferGraph) -> None:
    branches = [node.attrs["then_branch"], node.attrs["else_branch"]]
    for branch in branches:
        infer_graph(branch)
    if node.input(0).is_constant:
        branches = [branches[0 if node.input(0).scalar() else 1]] * 2
    for output, a, b in zip(node.outputs, *(branch.outputs for branch in branches), strict=False):
        output.dtype = a.current.dtype or b.current.dtype
        output.shape = _either(output, a.current.shape, b.current.shape)


def _settle(body: Graph, initial: Sequence[Value], states: list[Value], nexts: list[Value], infer: InferGraph) -> None:
    """Weaken the shapes of the carried states until they hold in every turn."""
    for state, first in zip(states, initial, strict=False):
        state.dtype, state.shape = first.dtype, first.shape
    changed = True
    while changed:
        infer(body)
        changed = False
        for state, following in zip(states, nexts, strict=False):
            merged = _either(state, state.shape, following.current.shape)
            changed |= merged != state.shape
            state.shape = merged


def _loop(node: Node, infer_graph: InferGraph) -> None:
    body = node.attrs["body"]
    turn, condition, *states = body.inputs
    turn.dtype, condition.dtype = dtypes.INT64, dtypes.BOOL
    turn.shape, condition.shape = turn.shape or (), condition.shape or ()
    initial = [node.input(index) for index in range(2, len(node.inputs))]
    _settle(body, initial, states, body.outputs[1:], infer_graph)
    # A size that changes is another one after the last turn than within it.
    for output, first, state in zip(node.outputs, initial, states, strict=False):
        output.dtype, output.shape = state.dtype, _either(output, first.shape, state.shape)
    turns = loop_turns(node)
    length = symbol(f"{node.output.key}.turns", "data") if turns is None else turns
    for output, step in zip(node.outputs[len(states) :], body.outputs[1 + len(states) :], strict=False):
        output.dtype = step.current.dtype
        output.shape = None if step.current.shape is None else (length, *step.current.shape)


def loop_runs_out(node: Node) -> bool:
    """Whether a Loop's body provably leaves its condition true."""
    body = node.attrs["body"]
    goes_on = body.outputs[0].current
    while identity := goes_on.made_by("Identity"):
        goes_on = identity.input(0).current
    return goes_on is body.inputs[1] or (goes_on.is_constant and bool(goes_on.scalar()))


def loop_turns(node: Node) -> Dim | None:
    """How often a Loop runs, where only its trip count decides that."""
    count, condition = node.optional(0), node.optional(1)
    starts = condition is None or (condition.is_constant and condition.scalar())
    if count is None or not (starts and loop_runs_out(node) and count.is_static and count.size == 1):
        return None
    (turns,) = count.entries()
    return None if turns is None else maximum(turns, 0)


def _scan(node: Node, infer_graph: InferGraph) -> None:
    body = node.attrs["body"]
    count = len(node.inputs) - node.attrs["num_scan_inputs"]
    length: Dim = 0
    axes = node.attr("scan_input_axes") or [0] * len(node.inputs)
    for inner, whole, axis in zip(body.inputs[count:], node.operands[count:], axes, strict=False):
        dims = list(whole.dims)
        length = dims.pop(whole.axis(axis))
        inner.dtype, inner.shape = whole.dtype, tuple(dims)
    _settle(body, node.operands[:count], body.inputs[:count], body.outputs, infer_graph)
    for output, state in zip(node.outputs, body.inputs[:count], strict=False):
        output.dtype, output.shape = state.dtype, state.shape
    axes = node.attr("scan_output_axes") or [0] * len(node.outputs)
    for output, step, axis in zip(node.outputs[count:], body.outputs[count:], axes, strict=False):
        dims = list(step.current.dims)
        dims.insert(axis % (len(dims) + 1), length)
        output.dtype, output.shape = step.current.dtype, tuple(dims)
