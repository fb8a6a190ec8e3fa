"""Find the nodes upstream of a fix that it may have looked through.

A fix relies on more than its node: that an index was counted with Range, or that a size is the Shape of some tensor.
Run alone on arbitrary tensors, it would then be wrong. So it is run with those nodes, back to tensors about which
nothing but their facts can be known.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence

from .. import ops
from ..facts import range_of
from ..model import dtypes
from ..model.dims import Atom, Sym, leaves
from ..model.graph import Node, Unknown, Value

_MOST_NODES = 600
_MOST_OPTIONAL_NODES = 200
_MOST_SEARCHED = 2000
_LONGEST_BRANCH = 8

# The operators that masks and indices are made with.
_TRACEABLE = (ops.MOVING | ops.CASTS | ops.BROADCASTING | ops.LOGIC | ops.ROUNDING) | {
    "Abs", "Concat", "ConstantOfShape", "Neg", "Range", "Trilu",
}  # fmt: skip


def outer_reads(nodes: Sequence[Node], results: Iterable[Value] = ()) -> dict[Value, bool]:
    """The tensors from outside that the nodes read, each with whether its values count, and not just its shape."""
    inside: set[Value] = set()
    reads: dict[Value, bool] = {}

    def visit(node: Node) -> None:
        for value in node.operands:
            reads[value.current] = reads.get(value.current, False) or node.kind not in ops.MEASURING
        for graph in node.subgraphs:
            inside.update(graph.inputs, graph.initializers)
            for inner in graph.nodes:
                visit(inner)
            reads.update((value.current, True) for value in graph.outputs)
        inside.update(node.outputs)

    for node in nodes:
        visit(node)
    reads.update((value.current, True) for value in results)
    return {value: counts for value, counts in reads.items() if value not in inside}


def upstream(old_reads: dict[Value, bool], new_reads: dict[Value, bool]) -> list[Node]:
    """The nodes to run before both sides of a fix, in order. Raises Unknown where they are too many."""
    reached = {value for value, counts in new_reads.items() if counts and not value.is_constant} - old_reads.keys()
    between = _depending_on(reached, old_reads) if reached else set()
    nodes: dict[Node, None] = {}
    own_sizes: set[Atom] = set()  # those that only running one of `nodes` gives
    waiting = deque([*old_reads.items(), *new_reads.items()])
    inputs: list[Value] = []
    while waiting:
        value, counts = waiting.popleft()
        node = value.producer
        if value.is_constant or node is None or node in nodes:
            continue
        is_needed = value in between or not own_sizes.isdisjoint(_sizes(value))
        if not is_needed and not _is_worth_running(value, node, counts, len(nodes)):
            inputs.append(value)
            continue
        nodes[node] = None
        if len(nodes) > _MOST_NODES:
            raise Unknown("it depends on too much of the graph")
        waiting += outer_reads([node]).items()
        if new_sizes := _new_sizes(node) - own_sizes:
            own_sizes |= new_sizes
            waiting += [(each, False) for each in inputs]  # these may have such a size
            inputs = []
    return _in_order(nodes)


def _is_worth_running(value: Value, node: Node, counts: bool, nodes_so_far: int) -> bool:
    """Whether a fix can know more about the tensor from its producer than its facts say."""
    if node.kind in ops.SEQUENCES and not value.dtype:
        return True
    if node.schema is None or node.inner_graphs or not counts:
        return False
    if node.is_placeholder or value.from_shape:
        return True
    if node.op not in _TRACEABLE or value.proved_range or nodes_so_far >= _MOST_OPTIONAL_NODES or _new_sizes(node):
        return False
    return value.dtype not in dtypes.FLOATS or node.op in ops.CASTS or range_of(value).whole


def _depending_on(sources: set[Value], ends: Iterable[Value]) -> set[Value]:
    """The tensors on the ways from the sources to the ends, or to both from where they fork."""
    readers: dict[Value, list[Value]] = {}
    seen, waiting = set(ends), deque(ends)
    while waiting and len(seen) < _MOST_SEARCHED:
        value = waiting.popleft()
        node = value.producer
        if node is None or value.is_constant or node.kind in ops.MEASURING:
            continue
        for read in outer_reads([node]):
            readers.setdefault(read, []).append(value)
            if read not in seen:
                seen.add(read)
                waiting.append(read)
    branches, forks = _back_to(seen, sources)
    found: set[Value] = set()
    waiting = deque(sources | forks)
    while waiting:
        followers = set(readers.get(waiting.popleft(), ())) - found
        found |= followers
        waiting += followers
    return found | branches


def _back_to(trunk: set[Value], values: set[Value]) -> tuple[set[Value], set[Value]]:
    """The few tensors by which the values branch off the trunk, and where they do. Nothing, if they don't."""
    visited = list(values - trunk)
    for value in visited:
        if value in trunk:
            continue
        if value.producer is None or len(visited) > _LONGEST_BRANCH:
            return set(), set()
        visited += [read for read in outer_reads([value.producer]) if not read.is_constant and read not in visited]
    return set(visited) - trunk, set(visited) & trunk


def _sizes(value: Value) -> set[Atom]:
    """The unknown sizes in its shape and in its contents."""
    dims = [*(value.shape or ()), *(() if value.items is None else value.items.flat)]
    return {atom for dim in dims if isinstance(dim, Sym) for atom in leaves(dim)}


def _new_sizes(node: Node) -> set[Atom]:
    """The unknown sizes that first appear in its outputs, such as the count of a NonZero."""
    given = {atom for value in node.outputs for atom in _sizes(value)}
    return given.difference(*(_sizes(value.current) for value in node.operands)) if given else given


def _in_order(nodes: dict[Node, None]) -> list[Node]:
    ordered: dict[Node, None] = {}
    waiting = list(nodes)
    while waiting:
        producers = (value.producer for value in outer_reads(waiting[-1:]))
        if missing := [node for node in producers if node and node in nodes and node not in ordered]:
            waiting += missing
        else:
            ordered[waiting.pop()] = None
    return list(ordered)
