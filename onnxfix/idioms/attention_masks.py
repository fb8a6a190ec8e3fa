"""Recognize the masks of attention: large negative numbers whose only effect is a probability of 0."""

from .. import ops
from ..engine import Node, Value
from ..facts import range_of
from ..model.interval import UNIT

FINITE_MASK = 30000.0  # FP16 has room to add two of these

_PASSING = ops.MOVING | ops.CASTS | {"Add", "Concat", "Max", "Min", "Trilu", "Where"}


def reaches_only_softmax(value: Value) -> bool:
    """Whether nothing but Softmax uses it, and on the way it is only moved, added, or selected."""
    waiting, seen = [value], set()
    while waiting:
        value = waiting.pop()
        if value.is_output or not value.users:
            return False
        for user in value.users:
            if user.kind == "Softmax" or user.kind in ops.MEASURING or user in seen or _is_attention_bias(user, value):
                continue
            if not (user.kind in _PASSING or _selects_by_product(user, value)):
                return False
            seen.add(user)
            waiting += user.outputs
    return True


def _is_attention_bias(node: Node, value: Value) -> bool:
    return node.kind == "Attention" and value not in node.inputs[:3] and value is node.optional(3)


def _selects_by_product(node: Node, value: Value) -> bool:
    """Whether it multiplies the value by zeros and ones."""
    if node.kind != "Mul":
        return False
    factor = range_of(node.input(1) if node.input(0).current is value.current else node.input(0))
    return factor.whole and factor.within(UNIT)


def is_masked(value: Value) -> bool:
    """Whether it may be a mask, or scores with a mask on them. The bare scores are not."""
    return value.made_by(*_PASSING, "ConstantOfShape", "Mul") is not None and reaches_only_softmax(value)
