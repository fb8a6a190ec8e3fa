"""Trained weights hold NaN or infinity, as after a run that diverged.

TensorRT builds the engine, and its outputs are NaN. No rewrite brings the lost values back: export an earlier
checkpoint. A mask of -Inf, an infinite bound and a constant that is only compared or selected are normal, and are
not reported.
"""

from collections.abc import Iterator

import numpy as np

from onnxfix.engine import Context, Node, Problem, Value
from onnxfix.model import dtypes, weights

ID = "non-finite-weights"
ONCE = True

_LAYERS = (
    "BatchNormalization", "Conv", "ConvTranspose", "Einsum", "GRU", "Gemm", "GroupNormalization", "LSTM",
    "InstanceNormalization", "LayerNormalization", "MatMul", "PRelu", "RMSNormalization", "RNN",
)  # fmt: skip
_ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Gather")  # a mask of infinities may enter through these
_PASSING = ("Cast", "Identity", "Reshape", "Transpose", "Unsqueeze", "Squeeze")


def _readers(value: Value) -> Iterator[Node]:
    waiting = list(value.users)
    while waiting:
        node = waiting.pop()
        if node.op in _PASSING:
            waiting += node.output.users
        else:
            yield node


def _fault(value: Value, masks: bool) -> str:
    assert value.stored is not None
    for chunk in weights.read_chunks(value.stored):
        with np.errstate(all="ignore"):
            # One pass of BLAS clears nearly every chunk.
            if chunk.dtype == np.float32 and np.isfinite(chunk @ chunk):
                continue
            wide = chunk.astype(np.float64 if value.dtype == dtypes.DOUBLE else np.float32)
        if np.isnan(wide).any():
            return "NaN"
        if np.isinf(wide).any() and not (masks and (value.size == 1 or not np.isposinf(wide).any())):
            return "infinity"
    return ""


def find_in_model(ctx: Context) -> Iterator[Problem]:
    values = [value for graph in ctx.graph.graphs() for value in graph.initializers]
    values += [node.output for node in ctx.graph.walk() if node.op == "Constant"]
    for value in values:
        if value.stored is None or value.dtype not in dtypes.FLOATS:
            continue
        readers = [node for node in _readers(value) if node.op in _LAYERS + _ARITHMETIC]
        if readers and (fault := _fault(value, all(node.op in _ARITHMETIC for node in readers))):
            yield Problem(
                f"The weights {value.name} hold {fault}, so the outputs will too.",
                advice="Training probably diverged: export an earlier checkpoint.",
                stage="result",
                node=readers[0],
                tensor=value.name,
            )
