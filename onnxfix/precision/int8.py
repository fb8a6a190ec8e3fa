"""`--precision int8`: how far the requantized model lies from the one that it was made from."""

from __future__ import annotations

import numpy as np

from ..model.dtypes import FLOAT
from ..model.graph import Model, Node, Value
from ..model.weights import Spill
from ..results import Accuracy, OutputError
from ..settings import Settings
from ..verify.runtime import DoesNotRun
from .running import run
from .samples import feeds_for, runnable_part
from .simulation import share_off

FAR_OFF = 0.25  # of an output's magnitude. Two quantizations of one model differ by some percent


def requantization_error(original: Model, repaired: Model, settings: Settings) -> Accuracy:
    before, after = runnable_part(original), runnable_part(repaired)
    _quantize_as_the_cache_says(after)
    with Spill() as spill:
        try:
            feeds = feeds_for(before, settings, spill)
            runs = list(zip(run(before, feeds, spill), run(after, feeds, spill), strict=True))
        except DoesNotRun as error:
            return Accuracy("requantized", "nothing", message=str(error))
    names = [name for name in runs[0][0] if name in runs[0][1]]
    return Accuracy(
        "requantized",
        "seeded inputs" if settings.inputs is None else "given inputs",
        tuple({name: np.shape(array) for name, array in feed.items()} for feed in feeds),
        tuple(OutputError(name, max(share_off(old[name], new[name]) for old, new in runs)) for name in names),
    )


def _quantize_as_the_cache_says(model: Model) -> None:
    """Before 8.0 the model is float, and the builder rounds each tensor that has a scale."""
    rounded: dict[Value | None, Value] = {}
    nodes = []
    for node in model.graph.nodes:
        for value in node.operands:
            if value in model.int8_scales and value not in rounded:
                nodes += _quantizer_pair(model, value)
                rounded[value] = nodes[-1].output
        node.inputs = [rounded.get(value, value) for value in node.inputs]
        nodes.append(node)
    model.graph.nodes = nodes


def _quantizer_pair(model: Model, value: Value) -> list[Node]:
    scale = Value.of(model.fresh("scale"), np.array(model.int8_scales[value], np.float32))
    zero = Value.of(model.fresh("zero"), np.zeros((), np.int8))
    steps, rounded = Value(model.fresh("steps")), Value(model.fresh("rounded"), FLOAT)
    return [
        Node("QuantizeLinear", [value, scale, zero], [steps], {}, model.opset),
        Node("DequantizeLinear", [steps, scale, zero], [rounded], {}, model.opset),
    ]
