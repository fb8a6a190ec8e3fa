"""The model as it came, with its facts. It is read once, however many releases and opsets are tried on it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import onnx

from ..errors import OnnxfixError
from ..facts import refresh
from ..model.copying import copy_model
from ..model.graph import Graph, Model, Value
from ..model.importer import import_model
from ..model.input_sizes import declared_dims, give_sizes, has_one_batch
from ..model.stated import Stated
from ..settings import Settings, Shape
from ..targets import Target
from ..targets.sharing import SharedResult
from .context import Context, Measured
from .cut_choice import has_size_from_data
from .cutting import first_part
from .dead_layers import without_dead_layers
from .example_shapes import candidates
from .problem import Problem
from .rule import Rule, all_rules
from .values import with_values


class Original:
    """No fix runs on this graph: each attempt repairs a copy."""

    def __init__(
        self,
        proto: onnx.ModelProto,
        options: Settings,
        positions: Sequence[int] | None = None,
        records_fixes: bool = False,
        measured: Measured | None = None,
    ) -> None:
        """`positions` are the indices of the nodes in the user's file, where the model is a part of that one.

        With `records_fixes`, each fix is kept for verification, which takes time.
        """
        self.records_fixes, self.measured = records_fixes, measured or Measured()
        self.model, self.options = import_model(proto, positions, Stated.of(proto, options)), options
        for value in self.model.graph.feeds:  # a trial's shapes are not in the proto
            sizes = options.shapes.get(value.name, ("dynamic",))
            if all(isinstance(size, int) for size in sizes):
                value.shape = tuple(map(int, sizes))
        refresh(self.model)
        self._positions = positions
        self._variants: dict[str, Original] = {}
        self._found_once: dict[Rule, SharedResult] = defaultdict(SharedResult)

    def seen_by(self, target: Target) -> Model:
        """The model, with what the target forces on its inputs."""
        return self.model if target.has("explicit-batch") else self._with_implicit_batch

    @cached_property
    def _with_implicit_batch(self) -> Model:
        if has_one_batch(self.model.graph):
            return self.model
        model = copy_model(self.model)
        give_sizes(model.graph, model.stated, implicit_batch=True)
        refresh(model)
        return model

    def survey(self, ctx: Context) -> list[Problem]:
        """Everything that the rules find in it."""
        found: list[Problem] = []
        for rule in all_rules().values():
            found += self._find_once(rule, ctx) if rule.once else ctx.model_problems(rule)
        return found + without_dead_layers(ctx.node_problems(), ctx.graph)

    def _find_once(self, rule: Rule, ctx: Context) -> list[Problem]:
        """Such a rule is costly, so releases share its answer where they can."""

        def find(target: Target) -> tuple[list[Problem], list[Problem]]:
            own = Context(self.model, target, self.options)
            return own.model_problems(rule), own.bugs

        problems, bugs = self._found_once[rule].get(ctx.target, find)
        ctx.bugs += bugs
        return problems

    def under(self, options: Settings) -> Original:
        """The same model, with other statements about its inputs."""
        key = repr((options.nms, options.cast_io, options.shapes, options.max_shapes, options.ranges, options.values))
        if key not in self._variants:
            proto = self.model.proto
            if options.values != self.options.values:
                proto = with_values(proto, options.values, list(self.options.values))
            self._variants[key] = Original(proto, options, self._positions, measured=self.measured)
        return self._variants[key]

    @cached_property
    def example_shapes(self) -> dict[str, Shape]:
        """A static shape for each dynamic input, at which no node becomes invalid. Empty where none was found."""
        for shapes in candidates(self.model.graph):
            with suppress(OnnxfixError):
                pinned = Original(self.model.proto, replace(self.options, shapes=shapes), self._positions)
                is_valid = _invalid_nodes(pinned.model.graph) <= _invalid_nodes(self.model.graph)
                if is_valid and all(map(_has_declared_rank, pinned.model.graph.outputs)):
                    return shapes
        return {}

    @cached_property
    def has_sizes_from_data(self) -> bool:
        return any(map(has_size_from_data, self.model.graph.nodes))

    def up_to(self, names: Sequence[str]) -> Original:
        """The part that `--cut` at these tensors would leave to TensorRT."""
        head, kept = first_part(self.model.proto, names)
        positions = [self._positions[index] for index in kept] if self._positions else kept
        return Original(head, replace(self.options, cut=tuple(names)), positions, measured=self.measured)


def _invalid_nodes(graph: Graph) -> int:
    """A branch that a constant condition rules out does not count."""
    count = 0
    for node in graph.nodes:
        is_decided = node.op == "If" and all(value.is_constant for value in node.operands)
        count += bool(node.invalid) + (0 if is_decided else sum(map(_invalid_nodes, node.inner_graphs)))
    return count


def _has_declared_rank(output: Value) -> bool:
    """A Squeeze without axes drops a batch of 1, for one."""
    declared = declared_dims(output.declared)
    return declared is None or output.shape is None or len(declared) == output.rank
