"""The places where a rounding error can change a result by a whole step: a rank, a threshold, a quantizer.

Behind one, FP16 and FP32 may differ by any amount, though neither is wrong. So a simulation can judge what the step
reads, and go on from the FP32 model's result of it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .. import ops
from ..model.graph import Graph, Model, Value
from ..verify.seams import is_discontinuous
from .layers import CONVERTIBLE, fed_by_inputs

# One flip among their results is expected for each close call, so only what they read is judged.
_CHOOSING = (ops.ARG_REDUCTIONS | ops.NMS_PLUGINS) | {
    "Hardmax",
    "MaxPool",
    "NonMaxSuppression",
    "NonZero",
    "QuantizeLinear",
    "TopK",
    "Unique",
}


@dataclass(frozen=True)
class Step:
    op: str
    reads: tuple[str, ...]
    gives: tuple[str, ...]

    @property
    def is_choice(self) -> bool:
        return self.op in _CHOOSING


def steps_of(graph: Graph) -> list[Step]:
    """Those of the main graph."""
    steps = []
    from_inputs = fed_by_inputs(graph)
    for node in filter(is_discontinuous, graph.nodes):
        if from_inputs.isdisjoint(node.operands):  # the same in every run, so no close call
            continue
        reads = [value for value in node.operands if value.dtype in CONVERTIBLE and not value.is_constant]
        reads = [value for value in reads if value.producer and not value.from_shape]
        # The values of a TopK or a MaxPool change smoothly, unlike their indices.
        gives = node.outputs[1:] if node.op in ("MaxPool", "TopK") else node.outputs
        if names := tuple(value.name for value in gives if value.name and value.is_used and value.dtype):
            steps.append(Step(node.op, tuple(value.name for value in reads), names))
    return steps


def expose(graph: Graph, steps: Sequence[Step]) -> None:
    """Make outputs of what the steps read and give."""
    names = {name for step in steps for name in (*step.reads, *step.gives)} - {value.name for value in graph.outputs}
    graph.outputs += [value for node in graph.nodes for value in node.outputs if value.name in names]


def feed_results(model: Model, steps: Sequence[Step]) -> dict[str, str]:
    """Let the readers of each step read a new input in its place. Returns the names of those, with the step's."""
    graph, names = model.graph, {name for step in steps for name in step.gives}
    given = (value for node in graph.nodes for value in node.outputs if value.name in names)
    inputs = {value: Value(model.fresh(f"{value.name}/fed"), value.dtype) for value in given}
    for new in inputs.values():
        new.is_input = True
    graph.inputs += inputs.values()
    for node in graph.walk():
        node.inputs = [value and inputs.get(value, value) for value in node.inputs]
    return {new.name: old.name for old, new in inputs.items()}
