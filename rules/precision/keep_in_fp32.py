"""Keep a layer in FP32, in an FP16 engine.

`repair` measures FP16 in onnxruntime, and keeps in FP32 what needs it there. A kernel of TensorRT may still overflow
inside, or be missing in FP16. `--force keep-in-fp32@NODE` then keeps that node too, as the search does when an engine
fails. It takes `--precision fp16`, and TensorRT 8.4 or later.
"""

from onnxfix.engine import Builder, Node, Replacement, require
from onnxfix.model.dtypes import FLOAT

ID = "keep-in-fp32"
GENERAL = False  # it repairs no refusal, so only --force applies it
COST = 98


def fix(node: Node, b: Builder) -> Replacement:
    is_layer = (
        node.schema is not None and not node.subgraphs and not (node.output.is_constant or node.output.from_shape)
    )
    gives_floats = all(value.dtype == FLOAT for value in node.outputs if value.name)
    if not is_layer or not gives_floats or b.ctx.options.precision != "fp16" or node.origin in b.ctx.model.fp32:
        return None
    require(b.target.has("fp32-layers"), f"{b.target} can keep no layer in FP32")
    b.keep_in_fp32("it was forced to stay")
    return b.copy(node)
