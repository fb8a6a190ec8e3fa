"""What a rule may look at, and how the engine asks the rules."""

from __future__ import annotations

import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ..errors import OnnxfixError
from ..model.graph import Graph, Model, Node, Unknown, Value
from ..settings import Settings
from ..targets import Target
from . import opset as opsets
from .force import Force
from .problem import Problem, Remedy
from .rule import INTERNAL_ERROR, Find, Rule, all_rules, finders, rules_for


@dataclass(frozen=True)
class Measured:
    """What running the model has shown. Only a `repair` for FP16 finds any of it out."""

    magnitudes: Mapping[str, float] = field(default_factory=dict)  # the largest that each tensor became, by name
    masks_whole_rows: bool = False


class Forced(Problem):
    """No fault: `--force` asks for the rule's fix at this node."""

    @classmethod
    def of(cls, rule: Rule, node: Node) -> Forced:
        return cls("--force has repair rewrite this node.", severity="info", stage="result", node=node, rule=rule.id)


@dataclass
class Context:
    model: Model
    target: Target
    options: Settings
    bugs: list[Problem] = field(default_factory=list)  # one for each time that a rule raised
    measured: Measured = field(default_factory=Measured)
    _finders: dict[str, list[tuple[Rule, Find]]] = field(default_factory=dict, init=False)  # by the node's kind

    @property
    def graph(self) -> Graph:
        return self.model.graph

    @property
    def opset(self) -> int:
        return self.model.opset

    @cached_property
    def forces(self) -> list[Force]:
        """`--select` narrows them, as it does every fix."""
        selected = self.options.select
        return [force for force in map(Force.read, self.options.force) if not selected or force.rule.id in selected]

    def forced_rules(self, node: Node) -> list[Rule]:
        """The fixes that `--force` asks for at this node, cheapest first."""
        asked = {force.rule for force in self.forces if force.names(node.origin)}
        return [rule for rule in rules_for(node.kind) if rule in asked] if asked else []

    def is_weights(self, value: Value) -> bool:
        """Whether this release's parser holds the value as weights, and not as a tensor."""
        while (node := value.producer) is not None and node.op != "Constant":
            kept = self.target.keeps_weights(node.op)
            if kept is None or not node.operands:
                return False
            if kept.always:
                return True
            value = node.operands[0]
        return node is not None or value.is_constant

    def problems(self, node: Node) -> list[Problem]:
        """What the rules find at a node, its subgraphs aside."""
        kind = node.kind
        if kind not in self._finders:
            self._finders[kind] = finders(kind, self.target)
        return self._ask(self._finders[kind], node, (node, self))

    def node_problems(self) -> list[Problem]:
        """What the rules find at all nodes that the parser reads."""
        nodes = list(self.graph.walk())
        skipped = {inner for node in nodes if node.subgraphs for inner in self._unread_branch(node)}
        return [problem for node in nodes if node not in skipped for problem in self.problems(node)]

    def errors(self, node: Node) -> list[Problem]:
        return [problem for problem in self.problems(node) if problem.severity == "error"]

    def model_problems(self, rule: Rule) -> list[Problem]:
        return self._ask([(rule, rule.find_in_model)], None, (self,)) if rule.find_in_model else []

    def wants_fixed(self, problem: Problem) -> bool:
        is_asked_for = isinstance(problem, Forced) or (problem.remedy is Remedy.CAST_IO and self.options.cast_io)
        wanted = problem.severity == "error" or is_asked_for or all_rules()[problem.rule].always
        return wanted and problem.rule not in self.options.ignore

    def _unread_branch(self, node: Node) -> Iterable[Node]:
        """Where the condition of an If is weights, the importer parses only the branch that is taken."""
        condition = node.optional(0) if node.kind == "If" and "If" in self.target.operators else None
        if condition is None or not (self.is_weights(condition) and condition.is_constant and condition.size == 1):
            return ()
        branch = node.attrs.get("else_branch" if condition.scalar() else "then_branch")
        return branch.walk() if isinstance(branch, Graph) else ()

    def _ask(self, rules: list[tuple[Rule, Find]], node: Node | None, arguments: tuple) -> list[Problem]:
        found = []
        for rule, find in rules:
            try:
                for problem in find(*arguments):
                    problem.rule, problem.found_at, problem.node = rule.id, node, problem.node or node
                    found.append(problem)
            except Unknown:
                pass
            except OnnxfixError:
                raise
            except Exception as error:
                self.blame(rule, node, error)
        return found

    def blame(self, rule: Rule, node: Node | None, error: Exception) -> None:
        """Record that a rule raised. Rules may assume valid ONNX, and another rule reports what is not."""
        is_invalid = node is not None and (node.invalid or opsets.schema_fault(node))
        if is_invalid or rule.id in self.options.ignore:
            return
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}:{frame.lineno}"
        self.bugs.append(
            Problem(
                f"onnxfix has a bug: the rule {rule.id} raised {error!r} at {place}. "
                "Its changes were undone, so the model is not fully checked.",
                advice="Please report this, with the model if you can.",
                node=node,
                rule=INTERNAL_ERROR,
            )
        )
