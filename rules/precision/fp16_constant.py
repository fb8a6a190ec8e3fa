"""With `--precision fp16`, a constant is beyond the range of FP16, which ends at 65504.

TensorRT prints `One or more weights outside the range of FP16` or nothing, and the constant becomes infinite. A mask
such as `(1 - mask) * -1e12` then gives NaN wherever it should give 0.

`repair` caps a mask that only leads into a Softmax at -30000, and says so: that still gives the masked positions a
probability of 0. It leaves a mask as it is where verification meets a row that is masked whole. From 8.4 it keeps the
reader of any other constant in FP32. Before, the model needs a smaller value.
"""

from collections.abc import Iterator

import numpy as np

from onnxfix import ops
from onnxfix.engine import Builder, Context, Node, Problem, Replacement, Value, require
from onnxfix.facts.ranges import largest_finite
from onnxfix.idioms.attention_masks import FINITE_MASK, is_masked
from onnxfix.model import dtypes

from ._masks import scaled_finitely, scales_a_mask

ID = "fp16-constant"
COST = 20
ALWAYS = True

# In these a huge constant is a bound, a fill value or a scale, and is not added to or multiplied with the data.
_NOT_ARITHMETIC = ops.BOUNDING | ops.COMPARISONS | {"Pad", "Resize"}


def _overflows(value: Value) -> bool:
    if value.dtype not in (dtypes.FLOAT, dtypes.DOUBLE) or not value.is_constant:
        return False
    return largest_finite(value) > dtypes.FLOAT16_MAX


def _large_constants(node: Node) -> dict[int, Value]:
    """By their positions among the inputs. ConstantOfShape's attribute stands for its only one."""
    read = [node.attrs.get("value")] if node.op == "ConstantOfShape" else node.inputs
    return {index: value for index, value in enumerate(read) if value and _overflows(value)}


def _is_mask(node: Node) -> bool:
    if node.op == "Mul":
        return all(scales_a_mask(node, value) for value in _large_constants(node).values())
    return is_masked(node.output)


def find(node: Node, ctx: Context) -> Iterator[Problem]:
    if ctx.options.precision != "fp16" or node.op in _NOT_ARITHMETIC or node.output.is_constant:
        return
    is_converted = ctx.target.has("strongly-typed")  # by `repair`, which keeps what does not fit
    if node.origin in ctx.model.fp32 or (is_converted and not _may_cap(node, ctx)):
        return
    for value in _large_constants(node).values():
        if (is_converted or node.output.from_shape) and not _is_mask(node):
            continue
        # Added or selected before a Softmax, an infinity masks just as well, unless a whole row is masked.
        harmless = node.op != "Mul" and _is_mask(node)
        yield Problem(
            f"The constant {value.name or node.output.name} holds {largest_finite(value):.3g}, "
            "which is infinite in FP16.",
            "" if is_converted else "One or more weights outside the range of FP16",
            "Use a value within 65504 in the model, or keep this layer in FP32.",
            "info" if is_converted else "warning" if harmless else "error",
            "result",
        )


def _may_cap(node: Node, ctx: Context) -> bool:
    """Trained weights are no masks, and need not be read."""
    return not (ctx.measured.masks_whole_rows or node.op in ops.TRAINED or node.op == "Gather")


def _capped(constant: Value) -> np.ndarray:
    """An infinity is one in FP16 too, and a later IsNaN may count on it."""
    return np.where(np.isinf(constant.array), constant.array, constant.array.clip(-FINITE_MASK, FINITE_MASK))


def fix(node: Node, b: Builder) -> Replacement:
    large = _large_constants(node)
    if not _is_mask(node) or b.ctx.measured.masks_whole_rows:
        why = "it masks whole rows" if _is_mask(node) else "it is not a mask before a Softmax"
        require(b.target.has("fp32-layers"), f"{why}, so a smaller value would change the results")
        b.keep_in_fp32(f"its constant holds {max(map(largest_finite, large.values())):.3g}")
        return b.copy(node)
    b.note(f"The mask now ends at -{FINITE_MASK:.0f}, so a row that is masked whole no longer comes out uniform.")
    b.differs()
    if node.op == "Mul":
        return scaled_finitely(node, b, next(iter(large)))
    if node.op == "ConstantOfShape":
        return b.copy(node, value=Value.of("", _capped(large[0])))
    return b.swap(node, {index: _capped(value) for index, value in large.items()})
