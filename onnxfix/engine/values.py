"""`--value`: an input becomes a constant."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import onnx
from onnx import numpy_helper

from ..errors import OnnxfixError
from ..model import dtypes
from ..model.graph import Graph, Value
from ..model.importer import import_model
from ..model.stated import values_text
from .interface import unknown_name


def with_values(proto: onnx.ModelProto, values: Mapping[str, Sequence[float]], known: Sequence[str]) -> onnx.ModelProto:
    """A copy, in which these inputs are constants. Those that are `known` have become constants before."""
    feeds = {value.name: value for value in import_model(proto).graph.feeds}
    edited = onnx.ModelProto()
    edited.CopyFrom(proto)
    for name, numbers in values.items():
        if name not in feeds and name in known:
            continue
        if name not in feeds:
            raise unknown_name("input", name, feeds)
        edited.graph.initializer.append(numpy_helper.from_array(_array_for(feeds[name], numbers), name))
        if edited.ir_version >= 4:  # before that, every initializer is listed among the inputs
            edited.graph.input.remove(next(info for info in edited.graph.input if info.name == name))
    return edited


def _array_for(value: Value, numbers: Sequence[float]) -> np.ndarray:
    """One number fills the input. A vector of dynamic length takes as many as are given."""
    flag = f"--value {value.name}={values_text(numbers)}"
    is_number = value.dtype in (*dtypes.FLOATS, *dtypes.INTEGERS, dtypes.BOOL)
    if value.shape is None:
        shape: tuple[int, ...] = () if len(numbers) == 1 else (len(numbers),)
    elif value.is_static or value.rank == 1:
        shape = value.static_dims if value.is_static else (len(numbers),)
    else:
        raise OnnxfixError(f"{flag} needs a static size for {value!r}: give that with --shape too")
    if not is_number or len(numbers) not in (1, np.prod(shape)):
        raise OnnxfixError(f"{flag} does not fit the input {value!r}")
    with np.errstate(all="ignore"):
        array = np.array(numbers).astype(value.numpy_type)
    is_kept = np.isfinite(array).all() if value.dtype in dtypes.FLOATS else array.tolist() == list(numbers)
    if not is_kept:
        raise OnnxfixError(f"{flag} does not fit that input: name a value of {dtypes.type_name(value.dtype)}")
    return np.resize(array, shape)


def switches(graph: Graph) -> Iterator[tuple[str, tuple[float, ...]]]:
    """Each input that alone decides an If, with a value that makes it take one branch."""
    for node in graph.walk():
        if node.kind != "If":
            continue
        condition = _before_copies(node.input(0))
        if condition in graph.feeds and condition.is_static:
            yield condition.name, (1,)
        elif comparison := condition.made_by("Equal"):
            left, right = map(_before_copies, comparison.operands)
            for value, other in ((left, right), (right, left)):
                if value in graph.feeds and value.is_static and other.is_constant and other.size == 1:
                    yield value.name, (other.scalar() + 0,)


def _before_copies(value: Value) -> Value:
    while node := value.made_by("Cast", "Identity", "Not", "Reshape", "Squeeze", "Unsqueeze"):
        value = node.input(0)
    return value
