"""Suggest a `--cut` that was tried, with the other flags that the first part needs."""

from __future__ import annotations

from collections.abc import Sequence
from shlex import quote

from ..errors import OnnxfixError
from ..model.graph import Graph, Node
from ..targets import Target
from .cut_choice import cut_before, has_size_from_data
from .cutting import nodes_behind
from .host_share import HostShare
from .original import Original
from .plan import Plan
from .problem import Problem

_MOST_CUTS = 3


def cut_advice(original: Original, target: Target, errors: Sequence[Problem]) -> str:
    """Empty where no cut was found that leaves no error."""
    if original.options.nms:
        return "Without --nms, `check` suggests a --cut." if not original.options.cut else ""
    if original.options.cut:
        return ""
    graph = original.model.graph
    blockers = _nodes_of(graph, [error for error in errors if error.node and has_size_from_data(error.node)])
    for _ in range(_MOST_CUTS):
        named = cut_before(graph, blockers)
        if not named:
            break
        try:
            plan = Plan(original.up_to([value.name for value in named]), target)
        except OnnxfixError:
            break
        complete = [trial.flags for trial in plan.trials if not trial.places_with_errors]
        if complete or not plan.outcome.errors:
            flags = " ".join([*(f"--cut {quote(value.name)}" for value in named), *complete[:1]])
            return f"`{flags}` leaves that part to the host: {HostShare.of(graph, nodes_behind(graph, named))}."
        left = plan.trials[-1].places_with_errors if plan.trials else plan.outcome.places_with_errors
        more = _nodes_of(graph, [error for error in plan.outcome.errors if error.place in left])
        if more <= blockers:
            break
        blockers |= more
    return ""


def _nodes_of(graph: Graph, errors: Sequence[Problem]) -> set[Node]:
    """The nodes of the main graph that the errors descend from, or lie in."""
    indices = {error.node.origin.index for error in errors if error.node and error.node.origin}
    return {node for node in graph.nodes if node.origin and node.origin.index in indices}
