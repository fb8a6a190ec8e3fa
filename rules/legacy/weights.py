"""Weights are empty, or stored in a way that TensorRT 5.1 and 6.0 don't read.

They stop at an empty initializer with `Assertion failed: convert_onnx_weights(initializer_weight, &weights)`, even if
no node reads it. FLOAT16 and INT8 that are stored as a list of integers are read as raw bytes, which gives noise.

`repair` stores such weights as raw bytes. An empty one goes when the node that reads it is rewritten.
"""

from collections.abc import Iterator

from onnxfix.engine import Context, Problem, Value
from onnxfix.model.dtypes import FLOAT16, INT8

from .view import is_legacy

ID = "legacy-weights"

_ERROR = "Assertion failed: convert_onnx_weights(initializer_weight, &weights)"


def _widened(ctx: Context) -> list[Value]:
    """The weights whose numbers each take four bytes in the file."""
    literals = [node.attrs["value"] for node in ctx.graph.nodes if node.op == "Constant" and "value" in node.attrs]
    narrow = (value for value in (*ctx.graph.initializers, *literals) if value.dtype in (FLOAT16, INT8))
    return [value for value in narrow if value.stored and value.stored.int32_data]


def find_in_model(ctx: Context) -> Iterator[Problem]:
    if not is_legacy(ctx):
        return
    loaded = ctx.graph.initializers if ctx.target.has("unlisted-initializers") else ctx.graph.inputs
    for value in loaded:
        if value.is_constant and 0 in value.dims:
            yield Problem(f"{ctx.target} can't load the empty initializer {value.name}.", _ERROR, tensor=value.name)
    if widened := _widened(ctx):
        message = f"{len(widened)} weights are stored as lists of integers, which {ctx.target} reads as raw bytes."
        yield Problem(message, "Assertion `trt_weights.size_bytes() == nbytes' failed", stage="result")


def fix_model(ctx: Context) -> Iterator[str]:
    if widened := set(_widened(ctx)):
        for value in widened:
            value.stored = None
        for node in ctx.graph.nodes:
            node.verbatim &= not (node.op == "Constant" and node.attrs.get("value") in widened)
        yield f"Stored {len(widened)} weights as raw bytes."
