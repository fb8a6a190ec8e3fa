"""Follow a shape tensor back through the nodes that compute it, to those that the release can't use for that."""

from collections.abc import Iterator

from onnxfix import ops
from onnxfix.engine import Context, Node, Problem, Remedy, Value
from onnxfix.model.dims import leaves
from onnxfix.model.dtypes import BOOL, FLOATS, INT8, UINT8
from onnxfix.results import Stage

# The layers that only the device runs, as measured on TensorRT-RTX. What feeds one of them is no shape tensor.
_ON_DEVICE = ops.ARG_REDUCTIONS | ops.RANDOM | {
    "AveragePool", "Conv", "ConvTranspose", "CumSum", "Einsum", "InstanceNormalization", "LayerNormalization", "Loop",
    "MaxPool", "NonMaxSuppression", "NonZero", "PRelu", "Resize", "ReverseSequence", "Scan", "ScatterElements",
    "Softmax", "TopK",
}  # fmt: skip
_ON_HOST_SINCE_11 = ("GatherElements", "GatherND", "Gemm", "GlobalAveragePool", "GlobalMaxPool", "OneHot")
# What a release needs in order to compute a shape tensor with an operator. This describes TensorRT, not ONNX.
_CAPABILITY_FOR_OP = {
    **dict.fromkeys(("And", "Equal", "Greater", "Less", "Or", "Where", "Xor"), "logic-in-shapes"),
    "Range": "range-in-shapes",
    **dict.fromkeys(("Abs", "MatMul", "Not", "Pow", "ReduceMean", "Relu", "Sign"), "floats-in-shapes"),
    **dict.fromkeys((*_ON_DEVICE, *_ON_HOST_SINCE_11), "any-layer-in-shapes"),
}
RESIZING = ("Resize", "Upsample")  # TensorRT-RTX builds none whose size comes from the device
_MOST_ELEMENTS = 64
_MOST_TRACED = 300
_ERROR = "cannot be used to compute a shape tensor"
_ADVICE = "Compute sizes from x.size() with integers alone, as in h // 2."


def _is_loop_state(value: Value, ctx: Context) -> bool:
    loops = (node for node in ctx.graph.walk() if node.kind in ("Loop", "Scan"))
    return any(value in body.inputs for node in loops for body in node.subgraphs)


def _has_dynamic_size(value: Value) -> bool:
    """The length of a Shape is not dynamic, even where onnxfix does not know the rank, as after a plugin."""
    return any(atom.kind != "rank" for dim in value.dims for atom in leaves(dim))


def _why_unfit(value: Value, ctx: Context) -> str | None:
    """What keeps the value from being a shape tensor, in words that follow "can't compute a shape from"."""
    target = ctx.target
    if value.dtype in FLOATS and not target.has("floats-in-shapes"):
        return "floats"
    if value.shape is None or target.has("any-layer-in-shapes"):
        return None
    if value.rank > 1 and not target.has("matrices-in-shapes"):
        return "a tensor of rank 2 or more"
    if _has_dynamic_size(value):
        return "a tensor of dynamic size"
    if value.is_static and value.size > _MOST_ELEMENTS:
        return f"more than {_MOST_ELEMENTS} numbers"
    return None


def _problem_at_weights(value: Value, user: Node, ctx: Context) -> Problem | None:
    is_cast_to_bool = value.dtype == BOOL and not ctx.target.has("bool-casts-in-shapes")  # the parser stores INT32
    if unfit := "BOOL weights" if is_cast_to_bool else _why_unfit(value, ctx):
        message = f"The shape of this {user.op} is computed from {unfit}, which {ctx.target} can't do."
        return Problem(message, _ERROR, _ADVICE, stage="build")
    return None


def _problem_at_subgraph_input(value: Value, ctx: Context) -> Problem | None:
    if ctx.target.has("any-layer-in-shapes") or not _is_loop_state(value, ctx):
        return None
    message = f"{ctx.target} can't compute a shape from {value.name}, which changes in each iteration of a loop."
    return Problem(message, _ERROR, "Unroll the loop in the export.", stage="build")


def _problem_at_model_input(value: Value, user: Node, ctx: Context) -> Problem:
    fact = f"The values of the input {value.name} decide the shape of this {user.op}"
    if value.dtype in (*FLOATS, BOOL, INT8, UINT8):
        error = "network input that is shape tensor must have type Int32"
        advice = "Pass it as INT32, or make it a constant with --value."
        return Problem(f"{fact}, and it is not an integer of 32 or 64 bits.", error, advice)
    if unfit := _why_unfit(value, ctx):
        message = f"{fact}, and {ctx.target} can't compute a shape from {unfit}."
        return Problem(message, _ERROR, stage="build", remedy=None if value.is_static else Remedy.STATIC_SHAPES)
    advice = "Give its least and greatest values in the optimization profile, or export it as a constant."
    return Problem(f"{fact}, so the engine needs their range.", advice=advice, severity="warning", stage="build")


def _problem_at_node(value: Value, node: Node, user: Node, ctx: Context) -> Problem | None:
    capability = _CAPABILITY_FOR_OP.get(node.kind)
    if node.kind == "Cast" and (node.input(0).dtype == BOOL) != (value.dtype == BOOL):
        capability = "bool-casts-in-shapes"
    is_unusable_op = capability is not None and not ctx.target.has(capability)
    unfit = node.op if is_unusable_op else _why_unfit(value, ctx)
    if ctx.target.is_rtx and user.op in RESIZING and node.kind in _ON_DEVICE and not value.from_shape:
        unfit = "what only the device knows"
    if unfit is None:
        return None
    message = f"This {node.op} feeds the shape of a {user.op}, and {ctx.target} can't compute a shape from {unfit}."
    # The releases that have OneHot work shapes out as they parse, and are known to stop there.
    stage: Stage = "parse" if node.op == "OneHot" and node.op in ctx.target.operators else "build"
    remedy = Remedy.STATIC_SHAPES if value.from_shape or not (value.is_static or is_unusable_op) else None
    return Problem(message, _ERROR, _ADVICE, stage=stage, node=node, remedy=remedy)


def _problem_at(value: Value, user: Node, ctx: Context) -> Problem | None:
    if ctx.is_weights(value):
        return _problem_at_weights(value, user, ctx)
    if value.producer:
        return _problem_at_node(value, value.producer, user, ctx)
    if value in ctx.graph.inputs:
        return _problem_at_model_input(value, user, ctx)
    return _problem_at_subgraph_input(value, ctx)


def _comes_from_device(value: Value, node: Node) -> bool:
    """Whether the newest releases compute the value as ordinary data, and then copy it to the host."""
    return node.kind in _ON_DEVICE or not all(tensor.is_static for tensor in (value, *node.operands))


def _sources(value: Value, ctx: Context) -> list[Value]:
    """The tensors that must be shape tensors for this one to be."""
    node = value.producer
    if node is None or node.op in ops.MEASURING or ctx.is_weights(value):
        return []
    if ctx.target.has("any-layer-in-shapes") and _comes_from_device(value, node):
        return []
    return node.operands[:1] if node.op == "CastLike" else node.operands


def source_problems(shape: Value, user: Node, ctx: Context) -> Iterator[Problem]:
    """On each path back from a shape, the first problem. `user` is the node that takes the shape."""
    if ctx.target.has("any-layer-in-shapes") and shape.shape is not None and _has_dynamic_size(shape):
        message = f"The shape of this {user.op} has a dynamic length, and every rank must be static."
        yield Problem(message, remedy=Remedy.STATIC_SHAPES)
        return
    if ctx.is_weights(shape):
        return
    waiting, seen = [shape], {shape}
    while waiting and len(seen) < _MOST_TRACED:
        value = waiting.pop()
        if problem := _problem_at(value, user, ctx):
            yield problem
            continue
        for source in _sources(value, ctx):
            if source not in seen:
                seen.add(source)
                waiting.append(source)
