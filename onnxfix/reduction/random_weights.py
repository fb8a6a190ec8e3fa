"""Replace a model's weights, so that it can be shown in public.

New values depend only on a tensor's type, its shape and what reads it. What stays is part of the architecture: sizes,
axes, the scales of a Resize, zero points of 0, and single numbers that no training gives, such as 0.5 or the root of 2.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import onnx
from onnx import AttributeProto, NodeProto, TensorProto, helper, numpy_helper

from .. import ops
from ..model import precision_record
from ..model.external import stored_tensors
from ..model.weights import Spill, read_array

Use = tuple[NodeProto, int]  # a node, and the position at which it reads a tensor

_MOST_SETTINGS = 16  # the pads of a tensor of the highest rank
_SIZE_ARITHMETIC = ops.RESHAPING | ops.ROUNDING | {"Add", "Cast", "Concat", "Div", "Identity", "Mul", "Sub"}
_OTHER_SETTINGS = {"OneHot": (2,), "Resize": (1,)}
_QUANTIZED = ops.QUANTIZED | ops.Q_OPERATORS
_OF_GELU = (0.044715, math.sqrt(2 / math.pi))
_QUANTIZATION_STEP = 0.01


def with_random_weights(original: onnx.ModelProto, spill: Spill) -> onnx.ModelProto:
    proto = onnx.ModelProto()
    proto.CopyFrom(original)
    proto.ClearField("training_info")
    _Replacer(proto, spill).run()
    return proto


class _Replacer:
    def __init__(self, proto: onnx.ModelProto, spill: Spill) -> None:
        self._proto, self._spill, self._random = proto, spill, np.random.default_rng(0)
        self._nodes = list(_nodes(proto))
        self._uses: defaultdict[str, list[Use]] = defaultdict(list)
        for node in self._nodes:
            for position, name in enumerate(node.input):
                if name:
                    self._uses[name].append((node, position))

    def run(self) -> None:
        constants = [node for node in self._nodes if node.op_type == "Constant" and node.attribute and node.output]
        values = [node.attribute[0].t for node in constants]  # held, so that each keeps its id
        names = {id(tensor): node.output[0] for tensor, node in zip(values, constants, strict=True)}
        for tensor in list(stored_tensors(self._proto)):
            if (new := self._new_values(tensor, names.get(id(tensor), tensor.name))) is not None:
                tensor.CopyFrom(self._spill.tensor(new, tensor.name))
        for node in self._nodes:
            if node.op_type == "Constant" or not onnx.defs.has(node.op_type):
                for attribute in node.attribute:
                    self._replace_numbers(node, attribute)
        scales = precision_record.int8_scales(self._proto)
        new_scales = self._positive([len(scales)]) * _QUANTIZATION_STEP
        precision_record.record_scales(self._proto, dict(zip(scales, new_scales.tolist(), strict=True)))

    def _replace_numbers(self, node: NodeProto, attribute: AttributeProto) -> None:
        """A Constant may list its values, and a plugin may hold its weights, in an attribute that is no tensor."""
        name = node.output[0] if node.op_type == "Constant" and node.output else ""
        for numbers, dtype in ((attribute.floats, np.float32), (attribute.ints, np.int64)):
            if (
                numbers
                and (new := self._new_values(numpy_helper.from_array(np.array(numbers, dtype)), name)) is not None
            ):
                numbers[:] = new.tolist()
        if name and attribute.type == AttributeProto.FLOAT:
            new = self._new_values(numpy_helper.from_array(np.array(attribute.f, np.float32)), name)
            attribute.f = attribute.f if new is None else float(new)

    def _new_values(self, tensor: TensorProto, name: str) -> np.ndarray | None:
        """None for a tensor that stays."""
        dims, size, uses = list(tensor.dims), math.prod(tensor.dims), self._uses[name]
        dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
        may_be_setting = size <= _MOST_SETTINGS or tensor.data_type == TensorProto.INT64
        if size == 0 or (may_be_setting and self._is_setting(name)):
            return None
        is_quantized = any(node.op_type in _QUANTIZED for node, _ in uses)
        is_learned = is_quantized or any(node.op_type in ops.TRAINED for node, _ in uses)
        if is_quantized and not read_array(tensor).astype(np.float32).any():
            return None
        if tensor.data_type == TensorProto.STRING:
            return np.arange(size).astype(str).astype(object).reshape(dims)
        if "float" in dtype.name:
            if size == 1 and not is_learned and _is_of_a_formula(float(read_array(tensor).item())):
                return None
            if sum(dim > 1 for dim in dims) > 1 and not is_quantized:
                return (self._random.standard_normal(dims, np.float32) / math.sqrt(size / dims[0])).astype(dtype)
            return np.asarray(self._positive(dims) * (_QUANTIZATION_STEP if is_quantized else 1)).astype(dtype)
        is_packed = dtype.itemsize == 1 and tensor.data_type != TensorProto.BOOL
        if size <= _MOST_SETTINGS and not is_learned and not is_packed:
            return None
        if any(node.op_type in ops.INDEXING and position == 1 for node, position in uses):
            return np.zeros(dims, dtype)  # the only index that every axis has
        least, most = (0, 1) if tensor.data_type == TensorProto.BOOL else (1, 7)  # INT4 holds these too
        return self._random.integers(least, most, dims, np.int8, endpoint=True).astype(dtype)

    def _positive(self, dims: list[int]) -> np.ndarray:
        """A vector may be a variance, a scale or a divisor."""
        return self._random.uniform(0.5, 1.5, dims)

    def _is_setting(self, name: str) -> bool:
        """Whether it only ever goes into sizes, or the like."""
        waiting, seen = [name], {name}
        while waiting:
            uses = self._uses[waiting.pop()]
            if not uses:
                return False
            for node, position in uses:
                if node.op_type in _SIZE_ARITHMETIC:
                    waiting += (output for output in node.output if output not in seen)
                    seen.update(node.output)
                elif position not in ops.SIZE_INPUTS.get(node.op_type, ()) + _OTHER_SETTINGS.get(node.op_type, ()):
                    return False
        return True


def _nodes(proto: onnx.ModelProto) -> Iterator[NodeProto]:
    """In every graph and local function."""
    waiting = [*proto.graph.node, *(node for function in proto.functions for node in function.node)]
    for node in waiting:
        waiting += (inner for attribute in node.attribute for inner in attribute.g.node)
        yield node


def _is_of_a_formula(number: float) -> bool:
    """Whether it, its square or its inverse square has two digits, or it is a limit of its type or one of GELU's."""
    size = abs(number)
    if size == 0 or not size < float(np.finfo(np.float16).max):
        return True
    rounded = [float(f"{size**power:.1e}") ** (1 / power) for power in (1, 2, -2)]
    return any(math.isclose(size, known, rel_tol=1e-6) for known in (*rounded, *_OF_GELU, 255, 1 / 255))
