"""An attention mask is multiplied by infinity, so the positions that it keeps become NaN.

A converter to FP16 leaves this behind when it rounds the -3.4e38 of `(1 - mask) * -3.4e38`. Since 0 times infinity is
NaN, every output is. TensorRT builds the engine without a word.

`repair` lets the mask end at -30000, which still gives the masked positions a probability of 0. The original computes
nothing to compare with, so the other fixes are verified against the model with this one made.
"""

from collections.abc import Iterator

import numpy as np

from onnxfix.engine import Builder, Context, Node, Problem, Replacement
from onnxfix.facts import range_of
from onnxfix.model import dtypes

from ._masks import scaled_finitely, scales_a_mask

ID = "infinite-mask"
OPS = ("Mul",)
COST = 20
CHANGES_RESULTS = True


def _infinite_factor(node: Node) -> int | None:
    for index, value in enumerate(node.operands):
        is_number = value.is_constant and value.dtype in dtypes.FLOATS and value.size == 1
        if is_number and np.isinf(float(value.scalar())) and scales_a_mask(node, value):
            return index if 0 in range_of(node.input(1 - index)) else None
    return None


def find(node: Node, ctx: Context) -> Iterator[Problem]:
    if (index := _infinite_factor(node)) is not None:
        mask, factor = node.input(1 - index), node.input(index)
        message = f"The mask {mask.name} is multiplied by {float(factor.scalar())}, which gives NaN wherever it is 0."
        yield Problem(message, advice="Use a finite mask, such as -10000.", stage="result")


def fix(node: Node, b: Builder) -> Replacement:
    index = _infinite_factor(node)
    assert index is not None
    b.differs()
    return scaled_finitely(node, b, index)
