"""`--shape`: give a model's inputs their sizes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches

import onnx

from ..errors import OnnxfixError
from ..facts import infer_graph
from ..model.dims import Sym
from ..model.graph import Value
from ..model.importer import import_model
from ..model.input_sizes import declared_dims
from ..model.stated import shape_text
from ..settings import NamedShape, Shape


def unknown_name(what: str, name: str, known: Iterable[str]) -> OnnxfixError:
    near = get_close_matches(name, list(known), 3, 0.3)
    return OnnxfixError(
        f"the model has no {what} {name!r}" + (f"; nearest: {', '.join(map(repr, near))}" if near else "")
    )


def pin_shapes(proto: onnx.ModelProto, shapes: Mapping[str, NamedShape]) -> dict[str, Shape]:
    """Give these inputs their sizes, and the outputs as far as that follows. Returns all the inputs that are static.

    A dynamic dimension takes the name that is given. A static one stays: `give_batch` makes that dynamic.
    """
    feeds = {value.name: value for value in import_model(proto).graph.feeds}
    for name, dims in shapes.items():
        if name not in feeds:
            raise unknown_name("input", name, feeds)
        if not _fits(dims, feeds[name]):
            raise OnnxfixError(f"the shape {shape_text(dims)} does not fit the input {feeds[name]!r}")
    for info in proto.graph.input:
        if info.name in shapes:
            _set_dims(info, shapes[info.name])
            _name_dims(proto.graph, info, shapes[info.name])
    graph = import_model(proto).graph
    infer_graph(graph)
    for info, value in zip(proto.graph.output, graph.outputs, strict=True):
        declared_shape = info.type.tensor_type.shape
        if value.shape is None or not info.type.tensor_type.HasField("shape"):
            continue
        if len(declared_shape.dim) != value.rank:  # as after a Squeeze without axes, at a batch of 1
            del declared_shape.dim[:]
        _set_dims(info, value.dims)
    return {value.name: value.static_dims for value in graph.feeds if value.is_static}


def _fits(dims: NamedShape, value: Value) -> bool:
    if any(isinstance(size, int) and size < 0 for size in dims):
        return False
    if value.shape is None:
        return True
    pairs = zip(value.dims, dims, strict=False)
    return value.rank == len(dims) and all(isinstance(a, Sym) or isinstance(b, str) or a == b for a, b in pairs)


def _name_dims(graph: onnx.GraphProto, info: onnx.ValueInfoProto, names: NamedShape) -> None:
    """The other inputs and the outputs follow, where they have the old name: TensorRT takes that for one size."""
    ports = [dim for port in (*graph.input, *graph.output) for dim in port.type.tensor_type.shape.dim]
    declared = declared_dims(info) or []
    for dim, old, new in zip(info.type.tensor_type.shape.dim, declared, names, strict=True):
        if isinstance(old, str) and isinstance(new, str):
            for each in [dim] if old == "?" else [other for other in ports if other.dim_param == old]:
                each.dim_param = new


def _set_dims(info: onnx.ValueInfoProto, sizes: Sequence[object]) -> None:
    for axis, size in enumerate(sizes):
        dims = info.type.tensor_type.shape.dim
        dim = dims[axis] if axis < len(dims) else dims.add()
        if isinstance(size, int):
            dim.dim_value = size
