"""Apply the fixes of `--force`, where no rule sees a fault.

Each node of the file gets a forced fix once. Some fixes emit the operator that they replace, so the model's metadata
lists such nodes, as `onnxfix.forced.RULE`, and a second repair leaves them alone.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import zip_longest

import numpy as np
import onnx

from ..errors import OnnxfixError
from ..model.graph import Model, Node, Origin, Value
from .attempt import Attempt
from .builder import Builder
from .context import Context, Forced
from .problem import Problem
from .rule import Rule, all_rules, rules_for
from .transaction import Results

ForcedOrigins = Mapping[str, set[Origin | None]]  # by rule

_RECORD_KEY = "onnxfix.forced."


def try_forced(b: Builder, demand: Forced) -> Results | None:
    """What the fix gives for the builder's root. None where it does not apply, declines, or changes nothing."""
    node, kept_in_fp32 = b.root, len(b.ctx.model.fp32)
    repair = None if node.invalid else b.fix_root([demand])
    if repair is None:
        return None
    _, results = repair
    changes_nothing = is_copy(node, b.needed(results)) and len(b.ctx.model.fp32) == kept_in_fp32
    return None if changes_nothing else results


def is_copy(old: Node, nodes: list[Node]) -> bool:
    """Whether the nodes are the old one again, perhaps with a default spelled out."""
    if len(nodes) != 1 or nodes[0].kind != old.kind:
        return False
    (new,) = nodes
    has_same_inputs = all(_is_same_input(*pair) for pair in zip_longest(old.inputs, new.inputs))
    return has_same_inputs and all(old.attr(name) == new.attr(name) for name in {*old.attrs, *new.attrs})


def _is_same_input(old: Value | None, new: Value | None) -> bool:
    """One that the file writes as an attribute has no name, and is made anew for each copy."""
    if old is None or new is None or old.name or new.name:
        return old is new
    return np.array_equal(old.array, new.array)


class Forcing:
    """What the flag has done in one attempt."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self.origins = _recorded(ctx.model) if ctx.forces else defaultdict(set)  # of the nodes that have had a fix
        self.applied: list[Problem] = []
        self._declined: dict[tuple[Node, Rule], Forced] = {}

    def end_round(self) -> None:
        """Nodes that share an origin, as the copies in an unrolled loop do, have all had their turn by now."""
        for problem in self.applied:
            assert problem.node is not None
            self.origins[problem.rule].add(problem.node.origin)

    def fix(self, node: Node, attempt: Attempt) -> tuple[Builder, Rule, Results] | None:
        """The first forced fix that changes the node."""
        for rule in self._ctx.forced_rules(node):
            if node.origin in self.origins[rule.id]:
                continue
            b, demand = Builder(attempt, node), Forced.of(rule, node)
            if (results := try_forced(b, demand)) is not None:
                self.applied.append(demand)
                return b, rule, results
            if demand.declined:
                self._declined[node, rule] = demand
        return None

    def left_undone(self, original: Model) -> Iterator[Problem]:
        """Whoever forces a fix expects a fault, so a node that stays as it was is a warning."""
        alive = set(self._ctx.graph.walk()) if self._declined else ()
        declined = [demand for demand in self._declined.values() if demand.node in alive]
        for demand in declined:
            message = f"--force did not rewrite this node: {demand.declined}."
            yield Problem(message, severity="warning", stage="result", node=demand.node, rule=demand.rule)
        tried = [(demand.rule, demand.node.origin) for demand in (*self.applied, *declined) if demand.node]
        for force in self._ctx.forces:
            if any(rule == force.rule.id and force.names(origin) for rule, origin in tried):
                continue
            if force.place and not any(force.names(node.origin) for node in original.graph.walk()):
                message = f"--force names {force.place}, which is no node of this model, nor a node's first output."
                yield Problem(message, severity="warning", stage="result", rule=force.rule.id)
            else:
                yield Problem(f"--force {force} finds nothing to rewrite.", severity="info", rule=force.rule.id)


def record_forced(proto: onnx.ModelProto, model: Model, forced: ForcedOrigins) -> None:
    """`proto` is the model as it is written."""
    for rule_id, origins in sorted(forced.items()):
        rule, key = all_rules().get(rule_id), _RECORD_KEY + rule_id
        made = (node for node in model.graph.walk() if node.origin in origins and rule in rules_for(node.kind))
        if names := sorted({value.name for node in made for value in node.outputs if value.name}):
            entry = next((entry for entry in proto.metadata_props if entry.key == key), None)
            (entry or proto.metadata_props.add(key=key)).value = json.dumps(names)


def _recorded(model: Model) -> defaultdict[str, set[Origin | None]]:
    forced: defaultdict[str, set[Origin | None]] = defaultdict(set)
    for entry in model.proto.metadata_props:
        if isinstance(entry.key, str) and entry.key.startswith(_RECORD_KEY):
            try:
                names = set(json.loads(entry.value))
            except (TypeError, ValueError):
                raise OnnxfixError(
                    f"onnxfix did not write what the model's metadata has for {entry.key!r}: repair the original again"
                ) from None
            made = (node for node in model.graph.walk() if any(value.name in names for value in node.outputs))
            forced[entry.key.removeprefix(_RECORD_KEY)] = {node.origin for node in made}
    return forced
