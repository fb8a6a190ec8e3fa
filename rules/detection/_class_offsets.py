"""Find the classes in `boxes + class * offset`, by which exporters keep one NMS from mixing them.

In FP16 such boxes have too few digits left, so the classes go to the NMS itself.
"""

from typing import NamedTuple

from onnxfix import ops
from onnxfix.engine import Value
from onnxfix.facts import range_of
from onnxfix.model.interval import Range

_CLASSES = Range(0, 2047)  # that FP16 holds exactly


class Classified(NamedTuple):
    boxes: Value
    labels: Value
    class_count: int


def without_class_offsets(boxes: Value) -> Classified | None:
    count = boxes.size // 4
    add = _before_moves(boxes, count).made_by("Add")
    for plain, offsets in (add.operands, add.operands[::-1]) if add else ():
        product = _before_moves(offsets, count).made_by("Mul")
        for factor, step in (product.operands, product.operands[::-1]) if product else ():
            labels = _before_moves(factor, count)
            found = range_of(labels)
            is_one_each = plain.size == boxes.size and labels.size == count and step.size == 1
            if is_one_each and found.whole and found.within(_CLASSES):
                return Classified(plain, labels, int(found.high) + 1)
    return None


def _before_moves(value: Value, count: int) -> Value:
    """What it is a copy of, with the same rows. One number for each row may have been repeated for the corners."""
    while node := value.made_by(*ops.RESHAPING, "Cast", "Expand", "Identity", "Slice"):
        source = node.input(0)
        dims = [dim for dim in source.dims if dim != 1]
        if dims not in ([count], [count, 4]) or (node.op == "Slice" and not _takes_all(node.output, source)):
            break
        if (node.op == "Expand" and source.dims[-1] not in (1, 4)) or count == 4:
            break
        value = source
    return value


def _takes_all(part: Value, whole: Value) -> bool:
    steps = part.producer.optional(4) if part.producer else None
    return part.shape == whole.shape and (steps is None or set(steps.ints()) == {1})
