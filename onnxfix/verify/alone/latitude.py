"""Where ONNX leaves a result open, so that a fix need not make onnxruntime's choice."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import ops
from ...engine.record import Rewrite
from ...engine.surroundings import outer_reads
from ...model import dtypes
from ...model.graph import CACHED_ELEMENTS, Graph, Node, Value
from ..cache_steps import has_defined_result
from ..compare import ranks_alike

Tensors = Mapping[str, Any]

_NARROW_FLOATS = {dtypes.FLOAT16, dtypes.BFLOAT16}
_ONLY_MOVING = ops.MOVING | ops.SEQUENCES | {"Concat", "Constant", "If", "Pad", "Trilu", "Where"}
# What these give for NaN depends on the order in which a kernel compares.
_COMPARING = (ops.RANKING | ops.ARG_REDUCTIONS | ops.BOUNDING | ops.UNARY | ops.SCATTERING | {"Hardmax", "PRelu"}) - {
    "Cast", "CastLike", "Identity", "IsInf", "IsNaN",
}  # fmt: skip
_POOLS = ("AveragePool", "LpPool", "MaxPool")
# These turn the floats at some inputs into integers or positions, which Inf and NaN are not.
_FINITE_INPUTS = {
    "DeformConv": (2,),
    "DynamicQuantizeLinear": (0,),
    "GridSample": (1,),
    "MaxRoiPool": (1,),
    "NonMaxSuppression": (0, 1),
    "QuantizeLinear": (0, 1),
    "RoiAlign": (1,),
}
# Their steps lie exactly where ONNX says, and no rounding comes before them.
_SHARP = (ops.ROUNDING | ops.COMPARISONS | ops.CASTS | ops.RANKING | ops.ARG_REDUCTIONS | _ONLY_MOVING) | {
    "Hardmax", "NonZero", "Shrink", "Sign", "ThresholdedRelu",
}  # fmt: skip


@dataclass(frozen=True)
class Latitude:
    """What the replaced node allows."""

    op: str
    attrs: Mapping[str, Any]
    operands: Sequence[str | np.ndarray | None]  # a tensor's name, or a small constant
    reads: Sequence[str]  # with what its subgraphs read
    outputs: Sequence[str]
    inner_ops: frozenset[str]  # its own too
    is_half: bool
    casts_to: np.dtype | None  # an integer type
    cast_upstream: Mapping[str, np.dtype]  # the floats that a shared node casts to an integer type

    @classmethod
    def of(cls, rewrite: Rewrite) -> Latitude:
        node = rewrite.before[0]
        nodes = list(Graph([], [], [], rewrite.before).walk())
        return cls(
            node.op,
            {name: content for name, content in node.attrs.items() if isinstance(content, int | str | list)},
            [_name_or_array(value) if value else None for value in node.inputs],
            [value.name for value in outer_reads([node]) if value.producer or not value.is_constant],
            [value.name for value in node.outputs],
            frozenset(each.op for each in nodes),
            any(value.dtype in _NARROW_FLOATS for each in nodes for value in (*each.operands, *each.outputs)),
            node.output.numpy_type if casts_to_integer(node) else None,
            {each.input(0).name: each.output.numpy_type for each in rewrite.shared if casts_to_integer(each)},
        )

    @property
    def is_sharp(self) -> bool:
        """Whether the result is exact, so that no difference can be put down to rounding."""
        return self.inner_ops <= _SHARP

    @property
    def keeps_specials(self) -> bool:
        """Whether Inf and NaN must come out as they are. Formulas that are otherwise equal differ on Inf - Inf."""
        return self.is_sharp or self.op in ops.SCATTERING

    @property
    def is_random(self) -> bool:
        is_training = self.op == "Dropout" and len(self.operands) > 2 and bool(np.any(self.operands[2]))
        return is_training or not self.inner_ops.isdisjoint(ops.RANDOM)

    def rules_out(self, tensors: Tensors) -> bool:
        """Whether the original has no defined result for these inputs, and may even hang on them."""
        if self.op != "GroupQueryAttention":
            return False
        if self.attrs.get("sliding_window_cache"):  # a part of its cache is left unwritten
            return True
        return not has_defined_result([self._operand(index, tensors) for index in range(len(self.operands))])

    def leaves_open(self, tensors: Tensors) -> bool:
        """Whether nothing is promised for these inputs, given what the original made of them."""
        read = [tensors[name] for name in self.reads]
        computed = [] if self.op == "Slice" else read  # "to the end" is written as the largest INT64
        if read and any(map(_passes_int32, [*computed, *(tensors.get(name) for name in self.outputs)])):
            return True
        if any(_do_not_fit(tensors[name], dtype).any() for name, dtype in self.cast_upstream.items()):
            return True
        only_copies = self.op in ops.SCATTERING and self.attrs.get("reduction", "none") == "none"
        if not only_copies and not self.inner_ops.isdisjoint(_COMPARING) and any(map(_has_nan, read)):
            return True
        if not all(_is_finite(self._operand(position, tensors)) for position in _FINITE_INPUTS.get(self.op, ())):
            return True
        if self.op in _POOLS and self._window_passes_input(self._operand(0, tensors)):
            return True
        if self.op == "Pad" and self.attrs.get("mode") == "wrap" and self._wraps_badly(tensors):
            return True
        if self.op in ("GridSample", "MaxRoiPool", "RoiAlign") and self._samples_past_image(tensors):
            return True
        # Where it sums over an empty axis, onnxruntime leaves the result as it found the memory.
        if not self.inner_ops.isdisjoint(ops.INTEGER_PRODUCTS) and any(map(_is_empty, read)):
            return True
        is_compound = len(self.inner_ops) > 1
        if is_compound and not self.inner_ops.isdisjoint({*ops.CASTS, *_FINITE_INPUTS}):
            return not all(map(_is_finite, read))
        return False

    def open_elements(self, output: str, expected: np.ndarray, actual: np.ndarray, tensors: Tensors) -> Any:
        """Where in this output the two sides may differ."""
        data = self._operand(0, tensors)
        if data is None or output not in self.outputs:
            return False
        if self.casts_to is not None:
            return _do_not_fit(data, self.casts_to)
        if self.op in ops.Q_OPERATORS and expected.dtype.kind in "iu":  # ONNX does not say in which order they scale
            return np.abs(expected.astype(np.int32) - actual) <= 1
        if self.op == "TopK" and output == self.outputs[1]:
            return ranks_alike(data, expected, actual, self.attrs.get("axis", -1))
        indices = self._operand(1, tensors)
        if self.op in ops.SCATTERING and indices is not None and self.attrs.get("reduction", "none") == "none":
            return self._written_twice(data.shape, indices)
        return False

    def _window_passes_input(self, data: Any) -> bool:
        """By ONNX's formula such a pooling has no result. onnxruntime rounds toward zero, and finds one."""
        if data is None or self.attrs.get("ceil_mode") or str(self.attrs.get("auto_pad")).startswith("SAME"):
            return False
        extents = (np.array(self.attrs["kernel_shape"]) - 1) * self.attrs.get("dilations", 1) + 1
        padding = np.reshape(self.attrs.get("pads", (0, 0)), (2, -1)).sum(0)
        return bool((extents > padding + data.shape[2:]).any())

    def _wraps_badly(self, tensors: Tensors) -> bool:
        """Whether the result fails to repeat. For a pad longer than its axis, onnxruntime 1.23 reads past the input."""
        data, padded = self._operand(0, tensors), tensors.get(self.outputs[0])
        if data is None or padded is None:
            return False
        for axis, period in enumerate(data.shape):
            rows = np.moveaxis(padded, axis, 0)
            if 0 < 2 * period < len(rows) and rows[period:].tobytes() != rows[:-period].tobytes():
                return True
        return False

    def _samples_past_image(self, tensors: Tensors) -> bool:
        """onnxruntime 1.23 reads past an image of no pixels, and past an axis of one pixel that it reflects."""
        image = self._operand(0, tensors)
        if image is None:
            return False
        if 0 in image.shape[2:]:
            return True
        reflects = self.attrs.get("padding_mode") == "reflection" and bool(self.attrs.get("align_corners"))
        return reflects and 1 in image.shape[2:] and _has_nan(tensors.get(self.outputs[0]))

    def _written_twice(self, shape: tuple[int, ...], indices: np.ndarray) -> np.ndarray:
        if self.op == "ScatterND":
            places = list(np.moveaxis(indices, -1, 0))
        else:
            places = list(np.indices(indices.shape))
            places[self.attrs.get("axis", 0)] = indices
        writes = np.zeros(shape, np.int32)
        np.add.at(writes, tuple(places), 1)
        return writes > 1

    def _operand(self, position: int, tensors: Tensors) -> Any:
        operand = self.operands[position] if position < len(self.operands) else None
        return tensors.get(operand) if isinstance(operand, str) else operand


def casts_to_integer(node: Node) -> bool:
    is_cast = node.op in ops.CASTS and node.output.dtype in dtypes.INTEGERS
    return is_cast and node.input(0).dtype in dtypes.FLOATS


def _do_not_fit(floats: np.ndarray, dtype: np.dtype) -> np.ndarray:
    limits, whole = np.iinfo(dtype), np.trunc(floats.astype(np.float64))
    return np.asarray(~((whole >= limits.min) & (whole <= limits.max)))


def _name_or_array(value: Value) -> str | np.ndarray:
    is_small_constant = value.is_constant and value.dtype in dtypes.NUMPY_NATIVE and value.size <= 16 * CACHED_ELEMENTS
    return value.array if is_small_constant else value.name


def _kind(tensor: Any) -> str:
    return tensor.dtype.kind if isinstance(tensor, np.ndarray) and tensor.size else ""


def _is_empty(tensor: Any) -> bool:
    return isinstance(tensor, np.ndarray) and tensor.size == 0


def _passes_int32(tensor: Any) -> bool:
    return _kind(tensor) in ("i", "u") and (tensor.min() < dtypes.INT32_MIN or tensor.max() > dtypes.INT32_MAX)


def _has_nan(tensor: Any) -> bool:
    return _kind(tensor) == "f" and bool(np.isnan(tensor).any())


def _is_finite(tensor: Any) -> bool:
    return _kind(tensor) != "f" or bool(np.isfinite(tensor).all())
