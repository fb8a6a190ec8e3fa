"""Tell a quantized model from a float one."""

from __future__ import annotations

import re

import onnx

from ..errors import OnnxfixError
from . import precision_record
from .structure import graphs_of

_QUANTIZED_OPERATOR = re.compile("[Qq]uantize|^QLinear|^QGemm|Integer|^MatMul(NBits|Bnb4)")


def require_quantized(model: onnx.ModelProto, name: str) -> None:
    """For `--precision int8`. Given a float model and `--int8`, trtexec would make up its scales."""
    bodies = (*graphs_of(model.graph), *model.functions)
    if precision_record.int8_scales(model):
        return
    if not any(_QUANTIZED_OPERATOR.search(node.op_type) for body in bodies for node in body.node):
        raise OnnxfixError(
            f"--precision int8 is for a model that is quantized already, and {name} is not. Quantize it on real data "
            "first, with NVIDIA's ModelOpt (`python -m modelopt.onnx.quantization`) or onnxruntime's "
            "`quantize_static`, or use --precision fp16"
        )
