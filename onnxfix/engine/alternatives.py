"""The exact rewrites that a repaired model could still be given, for when the builder fails on it all the same."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..model.copying import copy_model
from ..model.graph import Origin
from ..targets import Target
from .attempt import Attempt
from .builder import Builder
from .context import Context, Forced
from .forcing import try_forced
from .original import Original
from .plan import Outcome
from .rule import Rule, rules_for


@dataclass(frozen=True)
class Alternative:
    """One fix that applies to what has become of one node of the file."""

    rule: Rule
    origin: Origin
    op: str = field(compare=False)  # of the node in the repaired model


def alternatives(original: Original, outcome: Outcome, target: Target) -> list[Alternative]:
    """In the order of the graph, and for each node the cheapest fix first. Each has been tried, and undone."""
    model, settings = copy_model(outcome.model), original.options
    ctx = Context(model, target, settings, measured=original.measured)
    found = []
    for node in list(model.graph.walk()):
        for rule in rules_for(node.kind):
            is_done = node.origin in outcome.forced.get(rule.id, ())
            if rule.why_not_forced or is_done or node.origin is None:
                continue
            b = Builder(Attempt(ctx, original.model, set()), node)
            if try_forced(b, Forced.of(rule, node)) is None:
                continue
            model.fp32 = dict(outcome.model.fp32)
            if not b.warnings:  # it would give something up, such as INT8
                found.append(Alternative(rule, node.origin, node.op))
    return list(dict.fromkeys(found))
