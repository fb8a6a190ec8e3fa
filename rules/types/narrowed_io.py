"""An input or output is declared with 64 bits, and the engine binds it with 32.

Before 9.0 TensorRT silently makes INT64 inputs and outputs INT32, and from 8.0 on it makes DOUBLE ones FLOAT. The
engine is right, but an application that copies 64-bit elements into the buffer, or out of it, gets nonsense.

No rewrite is needed: size and fill the buffers by the type that the engine reports.
"""

from collections.abc import Iterator

from onnxfix.engine import Context, Problem
from onnxfix.model.dtypes import DOUBLE, FLOAT, INT32, INT64, type_name

ID = "narrowed-io"


def find_in_model(ctx: Context) -> Iterator[Problem]:
    target = ctx.target
    for role, values in (("input", ctx.graph.feeds), ("output", ctx.graph.outputs)):
        narrowed = {DOUBLE: FLOAT} if target.has("double-as-float") else {}
        if not target.has("native-int64") and (role == "output" or target.has("int64-inputs")):
            narrowed[INT64] = INT32
        for value in values:
            if value.dtype in narrowed:
                bound = type_name(narrowed[value.dtype])
                yield Problem(
                    f"The {role} {value.name} is {type_name(value.dtype)}, and {target} binds it as {bound}.",
                    advice=f"{'Feed' if role == 'input' else 'Read'} it as {bound}, or the values will be nonsense.",
                    severity="warning",
                    stage="result",
                    tensor=value.name,
                )
