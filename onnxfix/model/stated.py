"""What the user has stated about the inputs, with `--range`, `--max-shape` and `--value`.

A repair that rests on a statement is right only within it. So the statement goes into the model's metadata, as
`onnxfix.range.NAME`, `onnxfix.max_shape.NAME` and `onnxfix.value.NAME`, and holds for every later use of that model.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import onnx

from ..errors import OnnxfixError
from ..settings import Bounds, NamedShape, Settings, Shape, read_bounds, read_shape, read_values
from . import dtypes
from .interval import Range, type_range

_RANGE_KEY = "onnxfix.range."
_MAX_SHAPE_KEY = "onnxfix.max_shape."
_VALUE_KEY = "onnxfix.value."


@dataclass(frozen=True)
class Stated:
    ranges: Mapping[str, Bounds] = field(default_factory=dict)
    max_shapes: Mapping[str, Shape] = field(default_factory=dict)
    values: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # of the inputs that became constants

    @classmethod
    def of(cls, proto: onnx.ModelProto, settings: Settings | None = None) -> Stated:
        """What the model records, and what the settings add. They may narrow a recorded statement, but not widen it."""
        ranges, max_shapes = _recorded(proto, _RANGE_KEY, read_bounds), _recorded(proto, _MAX_SHAPE_KEY, read_shape)
        values = _recorded(proto, _VALUE_KEY, read_values)
        if settings is None:
            return cls(ranges, max_shapes, values)
        for name, numbers in settings.values.items():
            if values.get(name, numbers) != numbers:
                raise _widened(f"--value {name}={values_text(values[name])}")
        for name, bounds in settings.ranges.items():
            _check_range(proto, name, bounds)
            if name in ranges and not Range(*bounds).within(Range(*ranges[name])):
                raise _widened(f"--range {name}={bounds_text(ranges[name])}")
        for name, shape in (*settings.max_shapes.items(), *settings.opt_shapes.items(), *settings.shapes.items()):
            pairs = zip(shape, max_shapes.get(name, ()), strict=False)
            if any(isinstance(size, int) and size > most for size, most in pairs):
                raise _widened(f"--max-shape {name}={shape_text(max_shapes[name])}")
        return cls({**ranges, **settings.ranges}, {**max_shapes, **settings.max_shapes}, {**values, **settings.values})

    def record(self, proto: onnx.ModelProto) -> None:
        entries = {_RANGE_KEY + name: bounds_text(bounds) for name, bounds in self.ranges.items()}
        entries |= {_MAX_SHAPE_KEY + name: shape_text(shape) for name, shape in self.max_shapes.items()}
        entries |= {_VALUE_KEY + name: values_text(numbers) for name, numbers in self.values.items()}
        for entry in proto.metadata_props:
            if entry.key in entries:
                entry.value = entries.pop(entry.key)
        for key in sorted(entries):
            proto.metadata_props.add(key=key, value=entries[key])


def bounds_text(bounds: Bounds) -> str:
    return "{}:{}".format(*bounds)


def shape_text(shape: NamedShape) -> str:
    sizes = list(map(str, shape))
    return ("," if any("x" in size.lower() for size in sizes) else "x").join(sizes)


def values_text(numbers: Sequence[float]) -> str:
    return ",".join(map(str, numbers))


def _recorded(proto: onnx.ModelProto, prefix: str, read: Callable[[str], Any]) -> dict[str, Any]:
    found = {}
    for entry in proto.metadata_props:
        if isinstance(entry.key, str) and entry.key.startswith(prefix):
            try:
                found[entry.key.removeprefix(prefix)] = read(entry.value)
            except (TypeError, ValueError):
                raise OnnxfixError(
                    f"the model's metadata has {entry.value!r} for {entry.key!r}, which onnxfix did not write: "
                    "repair the original again"
                ) from None
    return found


def _check_range(proto: onnx.ModelProto, name: str, bounds: Bounds) -> None:
    stored = {tensor.name for tensor in proto.graph.initializer}
    types = {info.name: info.type.tensor_type.elem_type for info in proto.graph.input if info.name not in stored}
    if name not in types:
        raise OnnxfixError(f"--range names {name!r}, and the model's inputs are {', '.join(map(repr, types))}")
    dtype, flag = types[name], f"--range {name}={bounds_text(bounds)}"
    if dtype in dtypes.FLOATS:
        return
    if dtype not in dtypes.INTEGERS and dtype != dtypes.BOOL:
        raise OnnxfixError(f"{flag} is for numbers, and that input is {dtypes.type_name(dtype)}")
    are_whole = all(bound == int(bound) for bound in bounds)
    if not are_whole or not Range(*bounds).within(type_range(dtype)):
        raise OnnxfixError(f"{flag} does not fit that input: name two values of {dtypes.type_name(dtype)}")


def _widened(recorded: str) -> OnnxfixError:
    return OnnxfixError(f"this model was repaired for {recorded}, and may be wrong beyond it: repair the original")
