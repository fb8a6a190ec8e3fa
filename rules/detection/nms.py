"""With `--nms`, give a detector's post-processing fixed sizes, and its NMS a form that the release can run.

Before 8.5 no size may depend on the data, as those after NonZero and NonMaxSuppression do. `repair` keeps room for
every candidate, and a mask of those that are there. NMS becomes BatchedNMS on 7.1 and 7.2, and EfficientNMS_TRT on 8.0
to 8.4. From 8.5 it stays TensorRT's own layer. An output that has a fixed size keeps it. Any other is filled up with
zeros, and a new output, `num_detections`, says how many of its rows count.

Only so many candidates take part, which the result states. See docs/detectors.md.
"""

from collections.abc import Iterator
from dataclasses import replace

from onnxfix import ops
from onnxfix.engine import Context, Node, Problem, Value
from onnxfix.model.copying import copy_model
from onnxfix.model.dims import depends_on_data

from ._fixed_sizes import Declined, give_fixed_sizes

ID = "nms"
COST = 1
ALWAYS = True


def _is_settled(node: Node, ctx: Context) -> bool:
    """Whether it is TensorRT's own NMS layer, whose result is padded at once."""
    return node.kind == "NonMaxSuppression" and ctx.target.has("nms-layer") and _is_padded_at_once(node.output)


def _is_padded_at_once(value: Value) -> bool:
    if value.shape is not None and not any(map(depends_on_data, value.shape)):
        return True
    pads = all(user.kind in ("Cast", "Concat") or _takes_constant_rows(user) for user in value.users)
    return pads and not value.is_output and all(_is_padded_at_once(user.output) for user in value.users)


def _takes_constant_rows(node: Node) -> bool:
    return node.kind == "Gather" and node.input(1).is_constant and node.output.is_static


def _first_open_node(ctx: Context) -> Node | None:
    sized = (node for node in ctx.graph.walk() if node.kind in ops.SIZED_BY_DATA and not node.output.is_constant)
    return next((node for node in sized if not _is_settled(node, ctx)), None) if ctx.options.nms else None


def _on_a_copy(ctx: Context) -> Context:
    return replace(ctx, model=copy_model(ctx.model))


def find_in_model(ctx: Context) -> Iterator[Problem]:
    if (first := _first_open_node(ctx)) is None:
        return
    try:
        give_fixed_sizes(_on_a_copy(ctx))
    except Declined as declined:
        node = next((node for node in ctx.graph.walk() if node.origin is declined.node.origin), first)
        message = f"--nms can't give the detections a fixed size at this {node.op}."
        yield Problem(message, stage="build", node=node, declined=declined.reason)
    else:
        yield Problem("From here on, sizes depend on the data.", severity="info", node=first)


def fix_model(ctx: Context) -> Iterator[str]:
    copy = _on_a_copy(ctx)
    try:
        messages = give_fixed_sizes(copy)
    except Declined:
        return
    vars(ctx.model).update(vars(copy.model))
    yield " ".join(messages)
