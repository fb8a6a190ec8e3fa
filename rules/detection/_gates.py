"""Find the scores that decide how many detections there are, so that verification can set them."""

from onnxfix import ops
from onnxfix.engine import Value
from onnxfix.facts import range_of
from onnxfix.model import dtypes
from onnxfix.model.detections import Gate


def gate_of_mask(mask: Value) -> Gate | None:
    while node := mask.made_by(*ops.MOVING, "And", "Cast"):
        mask = node.input(0)
    test = mask.made_by(*ops.COMPARISONS)
    if test is None:
        return None
    scores, threshold = sorted(test.operands, key=lambda value: value.is_constant)
    return gate_of_scores(scores, threshold)


def gate_of_scores(scores: Value, threshold: Value | None) -> Gate | None:
    if scores.is_constant or scores.dtype not in dtypes.FLOATS:
        return None
    if threshold is None or not threshold.is_constant or threshold.size != 1:
        return None
    found = range_of(scores)
    return Gate(scores.name, float(threshold.scalar()), found.low, found.high)
