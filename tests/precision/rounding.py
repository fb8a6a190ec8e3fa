"""Run a model as its types say. onnxruntime alone would compute FP16 in FP32, and leave out the rounding."""

import numpy as np
from onnx import TensorProto, shape_inference
from onnx.reference import ReferenceEvaluator

from tests.support import run


def types_of(proto):
    graph = shape_inference.infer_shapes(proto).graph
    types = {info.name: info.type.tensor_type.elem_type for info in (*graph.value_info, *graph.input, *graph.output)}
    return types | {tensor.name: tensor.data_type for tensor in graph.initializer}


def in_half(proto):
    """The operators that give FP16, Cast aside."""
    types = types_of(proto)
    halves = (node for node in proto.graph.node if types.get(node.output[0]) == TensorProto.FLOAT16)
    return [node.op_type for node in halves if node.op_type != "Cast"]


def straying(original, converted, arrays):
    """Each output's largest difference, as a share of its magnitude. NumPy's kernels do round to FP16."""
    with np.errstate(all="ignore"):
        pairs = zip(run(original, arrays), ReferenceEvaluator(converted).run(None, arrays), strict=True)
        return [float(np.abs(old - new.astype(old.dtype)).max() / np.abs(old).max()) for old, new in pairs]
