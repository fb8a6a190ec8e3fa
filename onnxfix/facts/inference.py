"""Infer the facts of a node's outputs from those of its inputs."""

from __future__ import annotations

from contextlib import suppress
from types import NoneType

from .. import ops
from ..model import dtypes
from ..model.dims import LARGEST_SIZE, Dim, depends_on_data, may_be_empty
from ..model.graph import Graph, Model, Node, Unknown, Value
from ..model.importer import declared_facts
from ..model.input_sizes import merge_equal_sizes
from ..model.learning import settle_doubt
from ..model.schemas import Schema
from . import constants, fallback, shape_arithmetic, subgraphs
from . import shapes_fused as shapes_fused
from . import shapes_layers as shapes_layers
from . import shapes_layout as shapes_layout
from . import shapes_math as shapes_math
from . import shapes_plugins as shapes_plugins
from . import shapes_reshape as shapes_reshape
from . import shapes_sampling as shapes_sampling
from .ranges import seed_inputs
from .registry import SHAPES, Contradiction, Shape
from .requirements import REQUIREMENTS, learn_from

# What malformed attributes and operands make the shape functions raise.
_MALFORMED = (ArithmeticError, AttributeError, IndexError, KeyError, TypeError, ValueError)
_MOST_PASSES = 3
_HIGHEST_RANK = 64  # as in numpy. A Gather can double the rank, so a chain of them must stop somewhere
_LAID_OUT_BY_OTHER_INPUTS = ops.MOVING | {"Pad", "Resize", "Upsample"}


def refresh(model: Model) -> None:
    """Bring all its facts up to date."""
    for _ in range(_MOST_PASSES):
        infer_graph(model.graph)
        if not _learned_too_late(model.graph):
            break
    else:
        infer_graph(model.graph)
    count_users(model.graph)
    seed_inputs(model.graph, model.stated)


def _learned_too_late(graph: Graph) -> bool:
    """Whether a node showed something of the inputs' sizes that the nodes before it could have used. That is rare."""
    settled = [settle_doubt(dim) for value in graph.feeds for dim in value.shape or ()]
    return merge_equal_sizes(graph) or any(settled)


def infer_graph(graph: Graph, nest: subgraphs.Nest | None = None) -> None:
    for node in graph.nodes:
        infer_node(node, nest)


def count_users(graph: Graph) -> None:
    nodes = list(graph.walk())
    for inner in graph.graphs():
        for value in (*inner.inputs, *inner.initializers):
            value.users = []
    for node in nodes:
        for value in (*node.operands, *node.outputs):
            value.users = []
    for node in nodes:
        if not node.body:  # the nodes of the function's body are the users
            for value in node.operands:
                value.users.append(node)


def infer_node(node: Node, nest: subgraphs.Nest | None = None) -> None:
    """`nest` is given for a node in a subgraph, while the node around it is inferred."""
    node.inputs = [value.current if value and value.replacement else value for value in node.inputs]
    node.invalid = ""
    for output in node.outputs:
        output.forget()
    if node.subgraphs or node.body:
        (nest or subgraphs.Nest(infer_graph)).infer(node)
    elif node.op == "Constant" and not node.domain:
        constants.read_constant(node)
    elif node.schema or node.kind in SHAPES or node.op in ops.NMS_PLUGINS:
        _infer_operator(node)
    else:
        # Only the exporter can have known what a custom operator gives.
        for output in node.outputs:
            if output.declared:
                output.dtype, output.shape = declared_facts(output.declared, output)


def _infer_operator(node: Node) -> None:
    schema = node.schema
    _infer_types(node, schema)
    try:
        function = SHAPES.get(node.op if node.op in ops.NMS_PLUGINS else node.kind)
        shapes = function(node) if function else fallback.infer(node)
        for index, output in enumerate(node.outputs):
            shape = shapes.get(index) if isinstance(shapes, dict) else shapes
            if shape is not None and len(shape) <= _HIGHEST_RANK:
                output.shape = _named(shape, output, node)
    except Contradiction as error:
        node.invalid = str(error)
        return
    except Unknown:
        pass
    except _MALFORMED:
        node.invalid = "its attributes do not fit its inputs"
        return
    if node.always_runs and node.kind in REQUIREMENTS:
        _learn_from(node)
    if schema is None:
        return
    from_shape = _comes_from_shape(node)
    for output in node.outputs:
        output.from_shape = from_shape
    if not constants.propagate(node):
        shape_arithmetic.propagate(node)


def _learn_from(node: Node) -> None:
    for value in node.operands:
        if not value.is_static:
            with suppress(Unknown, *_MALFORMED):
                learn_from(node)
            return


def _comes_from_shape(node: Node) -> bool:
    if node.op in ops.MEASURING:
        return True
    data = node.operands[:1] if node.op in _LAID_OUT_BY_OTHER_INPUTS else node.operands
    from_shapes = False
    for value in data:
        if not (value.from_shape or value.is_constant or node.op == "Concat"):
            return False
        from_shapes |= value.from_shape
    return from_shapes


def _named(shape: Shape, output: Value, node: Node) -> tuple[Dim, ...]:
    """Give each unknown size a symbol of its own, so that later nodes can be compared with it."""
    for dim in shape:
        if type(dim) is int and dim > LARGEST_SIZE:
            raise Contradiction("a dimension of its output does not fit INT64")
    if NoneType not in map(type, shape):
        return tuple(shape)  # type: ignore[arg-type]
    dims = [dim for value in node.operands for dim in value.shape or () if dim != 0]
    kind = "data" if any(map(depends_on_data, dims)) else ""
    old = node.input(0).shape if node.kind in ops.RESHAPING else None
    least = 0 if old is None or any(map(may_be_empty, old)) else 1
    return tuple(output.own_size(axis, kind, least) if dim is None else dim for axis, dim in enumerate(shape))


def _infer_types(node: Node, schema: Schema | None) -> None:
    if schema is None:  # a known custom operator; its shape function may know better
        for output in node.outputs:
            output.dtype = node.operands[0].dtype if node.operands else dtypes.UNKNOWN
        return
    if node.op in ("Clip", "Pad") and node.opset < 11:
        constants.retype_attributes(node)
    bound: dict[str, int] = {}
    for index, value in enumerate(node.inputs):
        if value is not None and value.dtype and schema.inputs and (variable := schema.input(index).variable):
            bound.setdefault(variable, value.dtype)
    for index, output in enumerate(node.outputs):
        parameter = schema.output(index)
        only = next(iter(parameter.types)) if len(parameter.types) == 1 else dtypes.UNKNOWN
        output.dtype = bound.get(parameter.variable, only)
    if node.op == "Cast" and isinstance(node.attrs.get("to"), int):
        node.output.dtype = node.attrs["to"]
    elif node.op == "ConstantOfShape":
        node.output.dtype = node.attrs["value"].dtype if isinstance(node.attrs.get("value"), Value) else dtypes.FLOAT
