"""Rounds of facts, find and fix, on one copy of the model at one opset."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace

from .. import ops
from ..errors import OnnxfixError
from ..facts import count_users, infer_node, refresh
from ..facts.cost import stored_bytes
from ..model import schemas
from ..model.dtypes import INT32, INT64, NUMPY_NATIVE
from ..model.graph import Graph, Node, Origin, Value
from ..model.importer import default_opset
from ..model.pruning import prune
from ..results import Fix
from . import opset as opsets
from .attempt import Attempt
from .builder import Builder
from .forcing import Forcing, is_copy
from .opset_changes import CHANGES
from .problem import Problem
from .record import Recorder, Rewrite
from .refused_sizes import RefusedSizes
from .retries import Retries
from .rule import UNUSED_NODE, Rule, all_rules
from .transaction import Results

_MOST_ROUNDS = 16


class BrokenRule(Exception):
    """A rule raised while it edited the whole model, so this copy is spoiled."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule


@dataclass
class Applied:
    fix: Fix
    origins: set[Origin | None] = field(default_factory=set)  # of the nodes that it made
    tensors: list[str] = field(default_factory=list)  # the names that it took over
    rewrites: list[Rewrite] = field(default_factory=list)  # what verification runs alone, where they are recorded
    may_go_unseen: bool = False  # a run of the whole model may not reach it, or may not compare what it gives
    warnings: list[Problem] = field(default_factory=list)
    only_keeps_fp32: bool = False  # the graph is as it was


class Driver:
    def __init__(self, attempt: Attempt, broken: frozenset[Rule], records: bool) -> None:
        """`broken` are the rules whose `fix_model` raised in an earlier attempt."""
        self.attempt, self.ctx, self.broken = attempt, attempt.ctx, broken
        self._model_rules = [rule for rule in all_rules().values() if rule.find_in_model and not rule.once]
        self.applied: list[Applied] = []
        self.remaining: list[Problem] = []
        self._changed: set[Value] = set()  # whose facts are newer than those of their users
        self._converted = False
        self._only_first = False
        self._retries = Retries()
        self.forcing = Forcing(self.ctx)
        self._refused_sizes = RefusedSizes(self.ctx, [])
        self._recorder = Recorder(self.ctx.model.proto) if records else None
        self.conversions: list[Rewrite] = []  # of the nodes whose meaning depends on the opset

    def run(self) -> None:
        ctx = self.ctx
        if UNUSED_NODE not in ctx.options.ignore:
            self._drop_unused()
        self._run_first_rules()
        nesting = max((node.nesting for node in ctx.graph.nodes), default=0)
        for _ in range(_MOST_ROUNDS + nesting):  # a round peels one level of subgraphs
            before, self.remaining = len(self.applied), []
            self._changed, self._converted = set(), False
            self._fix_model()
            self._refused_sizes = RefusedSizes(ctx, self.remaining)
            self._retries.start_round(model_was_edited=len(self.applied) > before)
            self.attempt.unvisited = set(ctx.graph.walk())
            self._sweep(ctx.graph)
            self.forcing.end_round()
            if len(self.applied) == before and not self._converted:
                return
            prune(ctx.graph)
            refresh(ctx.model)
        self.remaining = [problem for rule in self._model_rules for problem in ctx.model_problems(rule)]
        self.remaining += ctx.node_problems()

    def _drop_unused(self) -> None:
        dropped = prune(self.ctx.graph)
        if dropped:
            nodes = [item for item in dropped if isinstance(item, Node)]
            values = [item.output if isinstance(item, Node) else item for item in dropped]
            freed = sum(value.nbytes for value in values if value.is_stored and value.dtype in NUMPY_NATIVE)
            message = f"Removed {len(dropped)} unused nodes and weights."
            self.applied.append(Applied(Fix(UNUSED_NODE, "", "", message, None, -len(nodes), -freed)))
            count_users(self.ctx.graph)

    def _run_first_rules(self) -> None:
        """They get a sweep of their own, before other fixes take apart what they look for."""
        ctx = self.ctx
        kinds = {kind for rule in all_rules().values() if rule.first for kind in rule.ops or ()}
        if any(node.kind in kinds for node in ctx.graph.walk()):
            self._only_first, self.attempt.unvisited = True, set(ctx.graph.walk())
            self._sweep(ctx.graph)
            self._only_first = False
            prune(ctx.graph)
            refresh(ctx.model)

    def _fix_model(self) -> None:
        ctx = self.ctx
        for rule in self._model_rules:
            problems = ctx.model_problems(rule)
            self.remaining += problems
            is_selected = not ctx.options.select or rule.id in ctx.options.select
            is_wanted = any(ctx.wants_fixed(problem) and not problem.declined for problem in problems)
            if rule.fix_model and is_selected and is_wanted and rule not in self.broken:
                try:
                    messages = list(rule.fix_model(ctx))
                except OnnxfixError:
                    raise
                except Exception as error:
                    ctx.blame(rule, None, error)
                    raise BrokenRule(rule) from error
                self.applied += [Applied(Fix(rule.id, "", "", message)) for message in messages]
                if messages:
                    refresh(ctx.model)

    def _sweep(self, graph: Graph) -> None:
        nodes = []
        for node in graph.nodes:
            nodes += self._visit(graph, node)
            self.attempt.unvisited.discard(node)
        graph.nodes, graph.outputs = nodes, [value.current for value in graph.outputs]

    def _visit(self, graph: Graph, node: Node) -> list[Node]:
        """Judge a node and try to fix it. Returns the nodes that then stand in its place."""
        ctx, subgraphs = self.ctx, node.subgraphs
        if not self._changed.isdisjoint(node.reads() if subgraphs else node.inputs):
            self._infer_again(node)
        old = node.copy() if self._recorder else node
        if node.opset != ctx.opset:
            opsets.convert(node, ctx.opset)
            self._converted |= not (node.verbatim or node.misfit)
        problems = [each for each in ctx.problems(node) if not self._only_first or all_rules()[each.rule].first]
        kept_in_fp32 = len(ctx.model.fp32)
        if repair := self._fix(node, problems):
            nodes = self._replace(graph, node, old, *repair)
            if len(ctx.model.fp32) > kept_in_fp32 and is_copy(node, nodes):
                last = self.applied[-1]
                last.fix, last.only_keeps_fp32 = replace(last.fix, message="Kept in FP32."), True
            return nodes
        self.remaining += problems
        if self._recorder and old.opset != node.opset and old.op in CHANGES and not node.verbatim:
            self.conversions.append(self._recorder.record_conversion(old, node))
        for inner in subgraphs:
            self._sweep(inner)
        if node.body:
            self._keep_function(node.body)
        return [node]

    def _fix(self, node: Node, problems: list[Problem]) -> tuple[Builder, Rule, Results] | None:
        """A fix for the problems, or else a forced one. What the former makes can be forced in the next round."""
        if any(map(self.ctx.wants_fixed, problems)) and not self._is_hopeless(node, problems):
            b = Builder(self.attempt, node)
            if repair := b.fix_root(problems):
                return b, *repair
            self._retries.note_failure(node, problems)
        return None if self._only_first else self.forcing.fix(node, self.attempt)

    def _is_hopeless(self, node: Node, problems: list[Problem]) -> bool:
        return self._refused_sizes.decline(node, problems) or self._retries.would_fail_again(node, problems)

    def _keep_function(self, body: Graph) -> None:
        """A function that was not inlined is written as it came, so the model's opset must go on fitting it."""
        ctx = self.ctx
        moved = ctx.opset != default_opset(ctx.model.proto.opset_import, 1)
        for node in body.walk():
            if moved and node.schema not in (None, schemas.find(node.op, ctx.opset)):
                node.misfit = "it is in a local function that can't be inlined"
            self.remaining += ctx.problems(node)

    def _infer_again(self, node: Node) -> None:
        before = [value.facts for value in node.outputs]
        infer_node(node)
        for value, facts in zip(node.outputs, before, strict=True):
            if facts != value.facts:
                self._changed.add(value)

    def _replace(self, graph: Graph, node: Node, old: Node, b: Builder, rule: Rule, results: Results) -> list[Node]:
        """Put a fix into the graph, record it, and return its nodes. `old` is the node at the opset that it had."""
        model, nodes = self.ctx.model, b.needed(results)
        rewrites = [self._recorder.record(old, nodes, results, b.unaware_readers)] if self._recorder else []
        used = {*results, *(value for new in nodes for value in new.operands)}
        constants = b.constants & used
        # New constants go to the main graph, where a name from a subgraph may clash.
        nodes += self._take_over(node, results, nodes, constants if graph is model.graph else set())
        for made in nodes:
            keeps_name = node.name and len(nodes) == 1
            made.name = node.name if keeps_name else model.fresh(f"{node.name or node.op}/{made.op}")
        origin = node.origin
        assert origin is not None
        freed = (value for value in set(node.operands) - used if value.is_stored and len(value.users) <= 1)
        added_bytes = sum(map(stored_bytes, constants)) - sum(stored_bytes(value) for value in freed if value.name)
        message, notes = _describe(node, nodes, results), tuple(dict.fromkeys(b.notes))
        fix = Fix(rule.id, origin.label, origin.op, message, origin.index, len(nodes) - 1, added_bytes, notes)
        tensors = [value.name for value in node.outputs if graph is model.graph]
        is_branch = node.op == "If" and not all(value.is_constant for value in node.operands)
        may_go_unseen = graph is not model.graph or is_branch or node.op in ops.RANDOM
        origins = {made.origin for made in nodes}
        self.applied.append(Applied(fix, origins, tensors, rewrites, may_go_unseen, b.warnings))
        return nodes

    def _take_over(self, node: Node, results: Results, nodes: list[Node], constants: set[Value]) -> list[Node]:
        """Let the results stand for the node's outputs. Those from `nodes` and `constants` also take their names.

        A graph's output must keep its name, so an older tensor gets an Identity. Returns those Identity nodes.
        """
        renamable = {value for new in nodes for value in new.outputs}
        identities = []
        for old, new in zip(node.outputs, results, strict=True):
            if new is None or not old.name:
                continue
            if new not in renamable and old.is_output:
                identities.append(Node("Identity", [new], [Value(old.name)], {}, self.ctx.opset, node.origin))
                infer_node(identities[-1])
                new = identities[-1].output
                renamable.add(new)
            if new in renamable or (new in constants and not new.users):
                new.name, new.declared, new.is_output, new.users = old.name, old.declared, old.is_output, []
                new.shape = _sharper(old, new)
                renamable.discard(new)
            if not new.users:
                new.users = old.users
            old.replacement = new
            self._changed.add(old)
        return identities


def _sharper(old: Value, new: Value) -> tuple | None:
    """The old symbols, which later nodes' shapes are written in, unless the new shape knows more."""
    if new.shape is None:
        return old.shape
    if old.shape is None or old.rank != new.rank:
        return new.shape
    pairs = zip(old.shape, new.shape, strict=True)
    return tuple(after if isinstance(after, int) else before for before, after in pairs)


def _describe(old: Node, nodes: list[Node], results: Results) -> str:
    if [node.kind for node in nodes] == [old.kind]:
        before, after = ({value.dtype for value in node.operands} for node in (old, *nodes))
        is_narrowed = INT64 in before and INT64 not in after and INT32 in after
        return "Now reads INT32." if is_narrowed else "Rewritten."
    if nodes:
        counts = Counter(node.op for node in nodes)
        return f"Replaced by {', '.join(op if count == 1 else f'{count} {op}' for op, count in counts.items())}."
    return "Replaced by a constant." if all(value is None or value.is_constant for value in results) else "Removed."
