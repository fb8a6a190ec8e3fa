"""`--precision int8`: how far the requantized model lies from the one that it was made from."""

from __future__ import annotations

import numpy as np

from ..model.dtypes import FLOAT
from ..model.graph import Model, Node, Value
from ..model.weights import Spill
from ..results import Accuracy, MeasuredOn, OutputError
from ..settings import Settings
from ..verify.runtime import DoesNotRun
from .running import Arrays, run
from .samples import calmer, feeds_for, runnable_part, shapes_of
from .simulation import share_off

FAR_OFF = 0.25  # of an output's magnitude. Two quantizations of one model differ by some percent


def requantization_error(original: Model, repaired: Model, settings: Settings) -> Accuracy:
    with Spill() as spill:
        try:
            feeds = feeds_for(runnable_part(original), settings, spill)
            errors, message = _errors(original, repaired, feeds, spill), ""
            is_guess = settings.inputs is None and not original.stated.ranges
            if is_guess and any(each.share > FAR_OFF for each in errors):
                errors = _errors(original, repaired, calmer(feeds), spill)
                message = "those lay between 0 and 1, as on noise it strays far, so check it with `--inputs`"
        except DoesNotRun as error:
            return Accuracy("requantized", "nothing", message=str(error))
    measured_on: MeasuredOn = "seeded inputs" if settings.inputs is None else "given inputs"
    return Accuracy("requantized", measured_on, tuple(map(shapes_of, feeds)), errors, message=message)


def _errors(original: Model, repaired: Model, feeds: list[Arrays], spill: Spill) -> tuple[OutputError, ...]:
    before, after = runnable_part(original), runnable_part(repaired)
    _quantize_as_the_cache_says(after)
    runs = list(zip(run(before, feeds, spill), run(after, feeds, spill), strict=True))
    names = [name for name in runs[0][0] if name in runs[0][1]]
    return tuple(OutputError(name, max(share_off(old[name], new[name]) for old, new in runs)) for name in names)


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
