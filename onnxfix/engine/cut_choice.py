"""Where to cut so that some nodes go to the host, and as little else as can be."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from ..facts.cost import terms_per_sum
from ..model import dtypes
from ..model.dims import Dim, depends_on_data
from ..model.graph import Graph, Node, Unknown, Value
from .cutting import nodes_after

_FURTHEST_BACK = 64  # nodes that the host takes on for the sake of one handier tensor


def has_size_from_data(node: Node) -> bool:
    """Whether it reads or gives a tensor whose size depends on the data."""
    return any(depends_on_data(dim) for value in (*node.reads(), *node.outputs) for dim in value.shape or ())


def cut_before(graph: Graph, blockers: Collection[Node]) -> list[Value]:
    """The tensors to name. Empty where no cut leaves TensorRT anything."""
    host = with_followers(graph, blockers)
    batch = _batch(graph)
    for is_handy in (_is_float, lambda value: _is_float(value) and (batch is None or value.dims[:1] == (batch,))):
        for value in _crossing(graph, host):
            if not is_handy(value):
                host = _moved_back(graph, host, value, is_handy) or host
    named = _crossing(graph, host)
    if not named or any(not value.dtype or value.shape is None for value in named):
        return []
    # An output that needs nothing of the host stays in the engine.
    named += [value for value in graph.outputs if value.producer and value.producer not in host and value not in named]
    return _fewest_names(graph, named)


def _fewest_names(graph: Graph, named: list[Value]) -> list[Value]:
    """Those that leave the same nodes behind the cut, since a cut also hands over whatever else the rest needs.

    This is `nodes_behind` for many sets of names at once: a node is behind if it follows a name and feeds none.
    """
    follows = {value: frozenset([value]) for value in named}
    feeds = dict(follows)
    followed = {node: _spread(follows, node.reads(), node.outputs) for node in graph.nodes}
    fed = {node: _spread(feeds, node.outputs, node.reads()) for node in reversed(graph.nodes)}
    kinds = list({(followed[node], fed[node]) for node in graph.nodes})

    def are_behind(names: list[Value]) -> list[bool]:
        return [not before.isdisjoint(names) and after.isdisjoint(names) for before, after in kinds]

    behind = are_behind(named)
    for value in reversed(named):
        fewer = [other for other in named if other is not value]
        if are_behind(fewer) == behind:
            named = fewer
    return named


def _spread(names: dict[Value, frozenset[Value]], sources: Iterable[Value], to: Iterable[Value]) -> frozenset[Value]:
    """Add the names that the sources have to those of other tensors, and return them."""
    found = frozenset[Value]().union(*(names.get(value, ()) for value in sources))
    for value in to:
        names[value] = found.union(names.get(value, ()))
    return found


def with_followers(graph: Graph, nodes: Collection[Node]) -> set[Node]:
    return {*nodes, *nodes_after(graph, (value for node in nodes for value in node.outputs))}


def _is_computed(value: Value) -> bool:
    return value.producer is not None and not value.is_constant


def _crossing(graph: Graph, host: Collection[Node]) -> list[Value]:
    read = {value for node in host for value in node.reads()}
    made = (value for node in graph.nodes if node not in host for value in node.outputs)
    return [value for value in made if value in read and _is_computed(value)]


def _is_float(value: Value) -> bool:
    """Older releases bind no bool or INT64, and a size is no output at all."""
    return value.dtype in dtypes.FLOATS and bool(value.shape) and not value.from_shape


def _batch(graph: Graph) -> Dim | None:
    """Axis 0 of the first layer's input."""
    first = next((node for node in graph.nodes if _is_layer(node) and not node.input(0).is_constant), None)
    return first.input(0).dims[0] if first and first.input(0).shape else None


def _is_layer(node: Node) -> bool:
    with suppress(Unknown, IndexError, KeyError):
        return terms_per_sum(node) != 0
    return True


def _moved_back(graph: Graph, host: set[Node], value: Value, is_handy: Callable[[Value], bool]) -> set[Node] | None:
    """The host's nodes, with those that make this value from handy tensors. None if a layer would go with them."""
    taken: list[Node] = []
    waiting = [value]
    for each in waiting:
        if each.producer is None or each.producer in taken:
            continue
        if len(taken) == _FURTHEST_BACK:
            return None
        taken.append(each.producer)
        waiting += [source for source in each.producer.reads() if _is_computed(source) and not is_handy(source)]
    more = with_followers(graph, [*host, *taken])
    is_all = all(node in more for node in graph.nodes if any(map(_is_computed, node.outputs)))
    return None if is_all or any(map(_is_layer, more - host)) else more
