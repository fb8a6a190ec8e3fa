"""The changes to a model's inputs and outputs that the user asks for by name: `--shape` and `--cut`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches

import onnx
from onnx import numpy_helper

from ..errors import OnnxfixError
from ..facts import infer_graph
from ..model.dims import Sym, depends_on_data
from ..model.exporter import export_model, value_info
from ..model.graph import Graph, Model, Node, Value
from ..model.importer import import_model
from ..model.pruning import prune


def _unknown(what: str, name: str, known: Iterable[str]) -> OnnxfixError:
    near = get_close_matches(name, list(known), 3, 0.3)
    return OnnxfixError(
        f"the model has no {what} {name!r}" + (f"; nearest: {', '.join(map(repr, near))}" if near else "")
    )


def pin_shapes(proto: onnx.ModelProto, shapes: Mapping[str, Sequence[int]]) -> dict[str, tuple[int, ...]]:
    """Make these inputs static, and the outputs as far as that follows. Returns all the inputs that are static."""
    feeds = {value.name: value for value in import_model(proto).graph.feeds}
    for name, dims in shapes.items():
        if name not in feeds:
            raise _unknown("input", name, feeds)
        declared = tuple(dims) if feeds[name].shape is None else feeds[name].dims
        fits = len(declared) == len(dims) and all(size >= 0 for size in dims)
        fits &= all(isinstance(old, Sym) or old == size for old, size in zip(declared, dims, strict=False))
        if not fits:
            raise OnnxfixError(f"the shape {'x'.join(map(str, dims))} does not fit the input {feeds[name]!r}")
    for info in proto.graph.input:
        if info.name in shapes:
            _set_dims(info, shapes[info.name])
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


def _set_dims(info: onnx.ValueInfoProto, sizes: Sequence[object]) -> None:
    for axis, size in enumerate(sizes):
        dims = info.type.tensor_type.shape.dim
        dim = dims[axis] if axis < len(dims) else dims.add()
        if isinstance(size, int):
            dim.dim_value = size


def _after(graph: Graph, start: Iterable[Value]) -> list[Node]:
    reached, nodes = set(start), []
    for node in graph.nodes:
        if not reached.isdisjoint(node.reads()):
            reached.update(node.outputs)
            nodes.append(node)
    return nodes


def has_size_from_data(node: Node) -> bool:
    """Whether it reads or gives a tensor whose size depends on the data."""
    return any(depends_on_data(dim) for value in (*node.reads(), *node.outputs) for dim in value.shape or ())


def data_boundary(graph: Graph) -> list[str]:
    """Where to cut so that no size in the first part depends on data."""
    sized = [n for n in graph.nodes if any(depends_on_data(dim) for value in n.outputs for dim in value.shape or ())]
    later = set(_after(graph, (value for node in sized for value in node.outputs)))
    feeding = [value for node in sized if node not in later for value in node.operands]
    computed = [value for value in feeding if value.producer and not value.is_constant and not value.from_shape]
    behind = {value for node in _after(graph, computed) for value in node.outputs}
    return list(dict.fromkeys(value.name for value in computed if value not in behind))


def _with_facts(proto: onnx.ModelProto, names: Sequence[str]) -> tuple[Model, list[Value], list[Node]]:
    """The model, the tensors that cross the cut, and the nodes behind it."""
    model = import_model(proto)
    graph = model.graph
    infer_graph(graph)
    computed = {value.name: value for node in graph.nodes for value in node.outputs if value.name}
    for name in names:
        if name not in computed:
            raise _unknown("computed tensor", name, computed)
    named = [computed[name] for name in names]
    # A cut tensor that is computed from another one keeps its own ancestors in the first part.
    needed = set(named)
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.reads())
    behind = [node for node in _after(graph, named) if needed.isdisjoint(node.outputs)]
    if not behind:
        raise OnnxfixError(f"nothing comes after {names[0]!r}, so there is nothing to cut off")
    made_behind = {value for node in behind for value in node.outputs}
    read = (value for node in behind for value in node.reads() if computed.get(value.name) is value)
    crossing = list(dict.fromkeys([*named, *(v for v in read if v not in made_behind and not v.is_constant)]))
    for value in crossing:
        if not value.dtype or value.shape is None:
            raise OnnxfixError(f"can't cut at {value.name!r}: its type or rank is not known. Cut at an earlier tensor")
        value.declared = value.declared if value.is_output else value_info(value)
    return model, crossing, behind


def cut(proto: onnx.ModelProto, names: Sequence[str]) -> tuple[onnx.ModelProto, onnx.ModelProto, list[int]]:
    """The model up to the named tensors, the rest, and the index that each node of the first part had in the whole.

    Whatever else the rest needs becomes an output too.
    """
    head, crossing, behind = _with_facts(proto, names)
    late = {value for node in behind for value in node.outputs}
    head.graph.outputs = list(dict.fromkeys([*crossing, *(v for v in head.graph.outputs if v not in late)]))
    prune(head.graph)

    rest, crossing, behind = _with_facts(proto, names)
    late = {value for node in behind for value in node.outputs}
    graph = rest.graph
    graph.outputs = [value for value in graph.outputs if value in late]
    # A static size becomes a constant, or the rest would compute a tensor again just to measure it.
    static = {v for node in _after(graph, graph.feeds) for v in node.outputs if v.is_constant and v not in late}
    given = static.union(crossing)
    graph.nodes = [node for node in graph.nodes if given.isdisjoint(node.outputs)]
    for value in static:
        value.producer = None
    prune(graph)
    used = {value for node in graph.nodes for value in node.reads()}
    graph.inputs = [value for value in (*crossing, *graph.inputs) if value in used]
    for value in crossing:
        value.is_input = True
    positions = [node.origin.index for node in head.graph.nodes if node.origin]
    return export_model(head, numpy_helper.from_array), export_model(rest, numpy_helper.from_array), positions
