"""The user's model, with the changes to its inputs and outputs that they ask for by name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import onnx

from ..errors import OnnxfixError
from ..facts.size_limits import limits_of
from ..model import reader
from ..model.dims import shape_text
from ..model.stated import Stated
from ..settings import NamedShape, Settings, Shape
from .batch import Batch, give_batch
from .cutting import first_part, rest_for_host
from .interface import pin_shapes
from .values import with_values


@dataclass(frozen=True)
class Prepared:
    proto: onnx.ModelProto  # what is repaired
    whole: onnx.ModelProto  # the same, before any cut
    reference: reader.Source  # what the repair is verified against
    stated: Stated
    pinned: Mapping[str, Shape]  # the static inputs
    rest: onnx.ModelProto | None = None  # the part behind a cut
    positions: list[int] | None = None  # the index that each node of `proto` has in the user's file
    batch: Batch | None = None  # where the model was given one


def prepare(source: reader.Source, settings: Settings) -> Prepared:
    whole = reader.load(source)
    stated = Stated.of(whole, settings)
    pinned = pin_shapes(whole, settings.shapes) if settings.shapes else {}
    if not pinned.keys() >= settings.shapes.keys():  # verification then learns the sizes from the model
        source = whole
    if settings.values:
        source = whole = with_values(whole, settings.values, list(Stated.of(whole).values))
    batch = _with_batch(whole, settings.shapes)
    if batch:
        source = whole = batch.model
    inputs_that_changed = {*settings.values, *(batch.input_axes if batch else ())}
    pinned = {name: shape for name, shape in pinned.items() if name not in inputs_that_changed}
    positions = batch.positions if batch else None
    if not settings.cut:
        return Prepared(whole, whole, source, stated, pinned, None, positions, batch)
    head, kept = first_part(whole, settings.cut)
    rest = rest_for_host(whole, settings.cut)
    positions = [positions[index] for index in kept] if positions else kept
    return Prepared(head, whole, source, stated, pinned, rest, positions, batch)


def _with_batch(proto: onnx.ModelProto, shapes: Mapping[str, NamedShape]) -> Batch | None:
    """Where `--shape` has a name for a dimension that the model takes only one size of."""
    named = [
        (name, axis, size) for name, sizes in shapes.items() for axis, size in enumerate(sizes) if isinstance(size, str)
    ]
    if not named:
        return None
    limits = limits_of(proto)
    wanted = {size for name, axis, size in named if name in limits.dims and limits.only_size((name, axis)) is not None}
    if not wanted:
        return None
    axes = [(name, axis) for name, axis, size in named if size in wanted]
    if len(wanted) > 1 or len(dict(axes)) < len(axes) or any(limits.only_size(axis) not in (1, None) for axis in axes):
        listed = ", ".join(f"{name}{shape_text(limits.dims[name])}" for name in dict(axes))
        raise OnnxfixError(
            f"--shape can make only a batch of 1 dynamic, not {' and '.join(sorted(wanted))} of {listed}: "
            "export the model with dynamic axes"
        )
    return give_batch(_for_one_sample(proto, dict(axes)), dict(axes), wanted.pop())


def _for_one_sample(proto: onnx.ModelProto, axes: Mapping[str, int]) -> onnx.ModelProto:
    single = onnx.ModelProto()
    single.CopyFrom(proto)
    for info in single.graph.input:
        if info.name in axes:
            info.type.tensor_type.shape.dim[axes[info.name]].dim_value = 1
    return single
