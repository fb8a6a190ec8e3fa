"""Bring the constant of an attention mask into the range of FP16."""

import numpy as np

from onnxfix.engine import Builder, Node, Value
from onnxfix.facts import range_of
from onnxfix.idioms.attention_masks import FINITE_MASK, reaches_only_softmax


def scales_a_mask(node: Node, factor: Value) -> bool:
    """Whether the node is the Mul in `Softmax(scores + mask * -1e12)`."""
    if node.op != "Mul" or factor.size != 1:
        return False
    scales_scores = any(user.op == "Softmax" for user in node.output.users)
    return not scales_scores and reaches_only_softmax(node.output)


def scaled_finitely(node: Node, b: Builder, index: int) -> Value:
    """That Mul, with a product that ends at `FINITE_MASK`. Its constant factor is the input at `index`."""
    mask, factor = node.input(1 - index), node.input(index).array.astype(np.float64)
    found = range_of(mask)
    if found.whole and found.largest <= 2:
        return b.swap(node, {index: b.const(factor.clip(-FINITE_MASK, FINITE_MASK), mask)})[0]
    if found.whole:
        return b.Clip(mask, -1, 1) * b.const(factor.clip(-FINITE_MASK, FINITE_MASK), mask)
    # In two steps, so that the least fraction that FP16 holds still masks, and nothing overflows.
    second = (factor / FINITE_MASK).clip(-FINITE_MASK, FINITE_MASK)
    room = FINITE_MASK / abs(second.item())
    return b.Clip(mask * FINITE_MASK, -room, room) * b.const(second, mask)
