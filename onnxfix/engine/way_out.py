"""The flags with which a blocked repair finishes. They were tried, so a command that has them works."""

from __future__ import annotations

from collections.abc import Iterable

from .. import shell
from ..errors import OnnxfixError
from ..model.graph import Graph, Node
from ..results import WayOut
from ..targets import Target
from .cut_choice import cut_before, has_size_from_data, with_followers
from .cutting import nodes_behind
from .host_share import HostShare
from .original import Original
from .plan import Plan
from .problem import Problem
from .trials import Trial

_MOST_CUTS = 3


def way_out(original: Original, target: Target, plan: Plan) -> WayOut | None:
    """A cut comes last, since it gives work to the host."""
    if not (plan.with_trials and plan.outcome.errors):
        return None
    if trial := _first_complete(plan):
        return WayOut(trial.flags, trial.assumes)
    if original.options.nms or original.options.cut or not original.has_sizes_from_data:
        return None
    return _by_cut(original, target, plan)


def _first_complete(plan: Plan) -> Trial | None:
    return next((trial for trial in plan.trials if not trial.places_with_errors), None)


def _by_cut(original: Original, target: Target, whole: Plan) -> WayOut | None:
    """Start with the errors that follow a size from the data, and add those that the first part is left with."""
    graph = original.model.graph
    follow_data = with_followers(graph, list(filter(has_size_from_data, graph.nodes)))
    blockers = _nodes_of(graph, whole.outcome.errors) & follow_data
    for _ in range(_MOST_CUTS):
        named = cut_before(graph, blockers)
        if not named:
            return None
        try:
            plan = Plan(original.up_to([value.name for value in named]), target)
        except OnnxfixError:
            return None
        trial = _first_complete(plan)
        if trial or not plan.outcome.errors:
            cuts = " ".join(shell.join(["--cut", value.name]) for value in named)
            behind = nodes_behind(graph, named)
            on_host = frozenset(node.origin.index for node in behind if node.origin)
            flags, assumes = (f"{cuts} {trial.flags}", trial.assumes) if trial else (cuts, False)
            return WayOut(flags, assumes, str(HostShare.of(graph, behind)), on_host)
        left = plan.trials[-1].places_with_errors if plan.trials else plan.outcome.places_with_errors
        more = _nodes_of(graph, (error for error in plan.outcome.errors if error.place in left))
        if more <= blockers:
            return None
        blockers |= more
    return None


def _nodes_of(graph: Graph, errors: Iterable[Problem]) -> set[Node]:
    """The nodes of the main graph that the errors descend from, or lie in, or were found at."""
    nodes = (node for error in errors for node in (error.node, error.found_at))
    indices = {node.origin.index for node in nodes if node and node.origin}
    return {node for node in graph.nodes if node.origin and node.origin.index in indices}
