"""Choose the types of the light layers so that the fewest Casts are needed.

That is a minimum cut. One side holds the layers that must be FP32, and the other those that must be FP16. A tensor
costs one Cast, however many layers read it, if its layers are not all on one side.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence

from ..model.dtypes import FLOAT
from ..model.graph import Graph, Value
from .layers import CONVERTIBLE, Layer, takes_either_type

_FP32, _FP16 = "FP32", "FP16"
_CAST = 8  # what one costs, where a light layer that computes in FP32 costs 1

_Network = dict[Hashable, dict[Hashable, float]]  # what is left of each edge's capacity


def better_in_fp32(graph: Graph, layers: Sequence[Layer], kept: Collection[Layer], cast_io: bool) -> list[Layer]:
    """The layers that could be FP16, and that save Casts by staying FP32 beside the `kept` ones."""
    sides: dict[Layer, Hashable] = {
        layer: _FP32 if layer in kept else _FP16 if layer.is_half or layer.is_heavy else layer for layer in layers
    }
    network: _Network = defaultdict(lambda: defaultdict(float))
    for layer, side in sides.items():
        if side is layer and not layer.only_moves:
            network[layer][_FP16] = 1
    touching: dict[Value, list[Hashable]] = defaultdict(list)
    for value, side in (
        *_fixed_types(graph, layers, cast_io),
        *((v, sides[each]) for each in layers for v in each.tensors),
    ):
        touching[value].append(side)
    for value, members in touching.items():
        if not value.is_stored:  # weights are converted once, in the file
            network[value, "in"][value, "out"] = _CAST
            for member in members:
                network[member][value, "in"] = network[(value, "out")][member] = math.inf
    reached = _reached_from_fp32(network)
    return [layer for layer in layers if layer in reached]


def _fixed_types(graph: Graph, layers: Sequence[Layer], cast_io: bool) -> Iterator[tuple[Value, str]]:
    """The float tensors that something other than a layer makes or needs in their present type."""
    following = {layer.node: layer.tensors for layer in layers}
    fixed = [value for inner in graph.graphs() if inner is not graph for value in (*inner.inputs, *inner.outputs)]
    fixed += [] if cast_io else [*graph.feeds, *graph.outputs]
    for node in graph.walk():
        touched = node.outputs if takes_either_type(node) else [*node.operands, *node.outputs]
        fixed += [value for value in touched if value not in following.get(node, ())]
    return ((value, _FP32 if value.dtype == FLOAT else _FP16) for value in fixed if value.dtype in CONVERTIBLE)


def _reached_from_fp32(network: _Network) -> set[Hashable]:
    """Fill the network from each tensor of the FP32 side in turn. What can then reach no further is on that side."""
    settled: set[Hashable] = {_FP32}
    for start in list(network[_FP32]):
        while start not in settled:
            came_from = _search(network, start, settled)
            if _FP16 in came_from:
                _augment(network, came_from, start)
            else:
                settled.update(came_from)
    return settled


def _search(network: _Network, start: Hashable, settled: set[Hashable]) -> dict[Hashable, Hashable]:
    came_from, waiting = {start: start}, [start]
    for vertex in waiting:
        for neighbour, capacity in network[vertex].items():
            if capacity > 0 and neighbour not in came_from and neighbour not in settled:
                came_from[neighbour] = vertex
                if neighbour == _FP16:
                    return came_from
                waiting.append(neighbour)
    return came_from


def _augment(network: _Network, came_from: dict[Hashable, Hashable], start: Hashable) -> None:
    path: list[tuple[Hashable, Hashable]] = [(came_from[_FP16], _FP16)]
    while path[-1][0] != start:
        path.append((came_from[path[-1][0]], path[-1][0]))
    flow = min(network[tail][head] for tail, head in path)
    for tail, head in path:
        network[tail][head] -= flow
        network[head][tail] += flow
