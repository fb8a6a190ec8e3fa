"""Place new nodes, and make each one legal as it is placed.

A fix is a transaction. Each node that it emits is put to the rules at once, and is itself rewritten where the
target refuses it. If a node that the result needs stays illegal, the fix is undone and the next one is tried.
So rules need not know each other, and a failed fix leaves the graph as it was.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, cast

from ..errors import OnnxfixError
from ..facts import infer_node
from ..model.graph import Node, NotStatic, Unknown, Value, alike
from . import opset as opsets
from .attempt import Attempt
from .problem import Problem, Remedy, Replacement, more_promising, require
from .rule import Rule, rules_for

_DEEPEST = 12  # fixes of the nodes that fixes emit
_MOST_NODES = 20_000  # that one fix may emit, those of its failed tries included

Results = list[Value | None]


class Transaction:
    """The nodes that are to replace one node of the graph, the root."""

    def __init__(self, attempt: Attempt, root: Node) -> None:
        self.attempt, self.ctx, self.target, self.root = attempt, attempt.ctx, attempt.ctx.target, root
        self.nodes: list[Node] = []
        self.notes: list[str] = []
        self.warnings: list[Problem] = []
        self.unaware_readers: list[Node] | None = None  # see `differs`
        self._illegal: dict[Node, Problem] = {}
        self._running: list[tuple[Rule, str]] = []  # each fix in progress and its operator, outermost first
        self._remembered: dict[Any, Value] = {}
        self._emitted = 0

    def note(self, text: str) -> None:
        """Tell the user of a cost in speed, size or FP16 range. A fix may assume nothing."""
        self.notes.append(text)

    def warn(self, rule_id: str, message: str, advice: str) -> None:
        """Make the verdict warn of what this fix gives up. Equal warnings become one, about the whole model."""
        self.warnings.append(Problem(message, advice=advice, severity="warning", stage="result", rule=rule_id))

    def keep_in_fp32(self, reason: str, *nodes: Node) -> None:
        """Have an FP16 engine compute these nodes in FP32, or else all that this fix makes. It takes "fp32-layers"."""
        for node in nodes or (self.root,):
            self.ctx.model.fp32.setdefault(node.origin, reason)

    def differs(self, unseen_by: Iterable[Node] = ()) -> None:
        """Say that the result is not the node's own. Verification then compares what these readers make of it.

        Without readers, the fix is not checked alone.
        """
        self.unaware_readers = list(dict.fromkeys(unseen_by))

    def remember(self, key: Any, make: Callable[[], Value]) -> Value:
        """Emit something only once in a fix."""
        if key not in self._remembered:
            self._remembered[key] = make()
        return self._remembered[key]

    def place(self, node: Node, *, checked: bool = True) -> list[Value]:
        """Add a new node, or what it has to become, and return its outputs."""
        self._emitted += 1
        for graph in node.subgraphs:  # inferring the node takes as long as copying what it holds
            self.attempt.count_copies(self.root, sum(1 for _ in graph.walk()))
        if self._emitted > _MOST_NODES:
            raise Unknown(f"it would take over {_MOST_NODES:,} nodes")
        node.origin = node.origin or self.root.origin
        infer_node(node)
        opsets.convert(node, self.ctx.opset)
        if node.invalid and checked:
            self._illegal[node] = Problem(f"{node.op} would be invalid: {node.invalid}")
        elif checked or node.misfit:
            problems = self.ctx.problems(node)
            if repair := self.fix(node, problems):
                _, results = repair
                return cast(list[Value], results)
            if errors := [problem for problem in problems if problem.severity == "error"]:
                self._illegal[node] = errors[0]
        self.nodes.append(node)
        return node.outputs

    def first(self, *alternatives: Callable[[], Replacement]) -> Replacement:
        """What the first alternative that works gives."""
        reason: Unknown | None = None
        for alternative in alternatives:
            try:
                if (results := self._try(alternative)) is not None:
                    return results[0] if len(results) == 1 else results
            except Unknown as declined:
                reason = declined if reason is None else more_promising(declined, reason)
        if reason:
            raise reason
        return None

    def needed(self, results: Iterable[Value | None], start: int = 0) -> list[Node]:
        """The emitted nodes that the results depend on."""
        live, kept = set(results), []
        for node in reversed(self.nodes[start:]):
            if not live.isdisjoint(node.outputs):
                live.update(node.reads())
                kept.append(node)
        return kept[::-1]

    def fix(self, node: Node, problems: Sequence[Problem]) -> tuple[Rule, Results] | None:
        """The first fix that leaves nothing illegal in the node's place."""
        wanted = [problem for problem in problems if self.ctx.wants_fixed(problem)]
        if not wanted or len(self._running) >= _DEEPEST:
            return None
        errors = [problem for problem in wanted if problem.severity == "error"]
        if errors and not node.output.is_constant and self._is_selected(problem.rule for problem in wanted):
            self.attempt.move_if_better(node, len(errors))
        for rule in self._candidates(node, {problem.rule for problem in wanted}, {problem.rule for problem in errors}):
            self._running.append((rule, node.op))
            try:
                if (results := self._try(partial(self._apply, rule, node))) is not None:
                    return rule, results
            except Unknown as declined:
                declined.__traceback__ = None  # it would keep every node of the failed fix alive
                for problem in wanted:
                    problem.declined = more_promising(problem.declined, declined)
            except OnnxfixError:
                raise
            except Exception as error:
                self.ctx.blame(rule, node, error)
            finally:
                self._running.pop()
        return None

    def _is_selected(self, rule_ids: Iterable[str]) -> bool:
        """Whether `--select` names one of the rules. It does not narrow the fixes of emitted nodes."""
        selected = self.ctx.options.select
        return bool(self._running) or not selected or not selected.isdisjoint(rule_ids)

    def _candidates(self, node: Node, complaining: set[str], refusing: set[str]) -> Iterable[Rule]:
        """The fixes to try: those of the rules that found a problem, and the general ones where it is an error."""
        takes_general = bool(refusing) and not node.invalid
        options = self.ctx.options
        for rule in rules_for(node.kind):
            applies = rule.id in complaining or (rule.general and takes_general)
            if not applies or rule.fix is None or rule.id in options.ignore or (rule, node.op) in self._running:
                continue
            on_behalf_of = refusing if rule.general else ()
            if not options.select or self._is_selected((rule.id, *on_behalf_of)):
                yield rule

    def _try(self, action: Callable[[], Replacement]) -> Results | None:
        """Keep what the action emits, unless it declines or needs an illegal node."""
        start, notes, kept = len(self.nodes), len(self.notes), False
        readers, warnings, fp32 = self.unaware_readers, len(self.warnings), self.ctx.model.fp32
        kept_in_fp32 = len(fp32)
        try:
            results = _as_results(action())
            if results is None:
                return None
            for node in self.needed(results, start) if self._illegal else ():
                if problem := self._illegal.get(node):
                    raise problem.declined or _refused_too(problem)
            kept = True
            return results
        finally:
            if not kept:
                del self.nodes[start:], self.notes[notes:], self.warnings[warnings:]
                while len(fp32) > kept_in_fp32:
                    fp32.popitem()
                self.unaware_readers = readers
                self._remembered.clear()

    def _apply(self, rule: Rule, node: Node) -> Results | None:
        """Run one fix, and check that what it gives can stand in for the node's outputs."""
        assert rule.fix is not None
        start = len(self.nodes)
        results = _as_results(rule.fix(node, self))
        if results is None:
            return None
        missing = len(node.outputs) - len(results)
        results = (results + [None] * missing)[: len(node.outputs)]
        for old, new in zip(node.outputs, results, strict=True):
            if new is None:
                is_needed = old.is_used if node is self.root else old.name
                require(not is_needed, f"its output {old.name} is used")
            elif not node.invalid and not alike(old, new):
                raise Unknown(f"the rewrite would give {new.describe()} in place of {old.describe()}")
        self._require_acyclic(node, results, start)
        return results

    def _require_acyclic(self, node: Node, results: Results, start: int) -> None:
        """A rewrite may read only what is computed before the node. So no value ever becomes its own replacement."""
        read = [new for old, new in zip(node.outputs, results, strict=True) if new and old.name]
        read += [value for made in self.needed(results, start) for value in made.operands]
        for value in read:
            producer = value.current.producer
            if producer is node or producer in self.attempt.unvisited:
                raise Unknown(f"the rewrite would need its own result, or a later one ({value.name})")


def _as_results(given: Replacement) -> Results | None:
    if given is None:
        return None
    return [given] if isinstance(given, Value) else list(given)


def _refused_too(problem: Problem) -> Unknown:
    reason = NotStatic if problem.remedy is Remedy.STATIC_SHAPES else Unknown
    return reason(f"the rewrite is refused too ({problem.message.rstrip('.')})")
