"""A shape is computed in a way that TensorRT can't follow.

Whatever feeds a shape, a Slice's bounds or a Range is a shape tensor, which only some layers can compute. Others fail
the build with `cannot be used to compute a shape tensor`. Before 8.4 that includes all float arithmetic, as in
`int(h * 0.5)`, and before 8.5 every tensor of rank 2, as in the pads that PyTorch reorders. A shape tensor has a static
length, of 64 at most. An input of the model that feeds one must be INT32 or INT64, and needs values in the profile.

The finding names the node that TensorRT can't use. `repair` computes the sizes anew in integers, from the dimensions
that they stand for. From 11.0 a size that comes from a float input is computed on the device instead. To avoid it in
the export, write `h // 2`.
"""

from collections.abc import Iterator

from onnxfix.engine import Builder, Context, Node, NotStatic, Problem, Replacement, Unknown, Value
from onnxfix.model.dtypes import INTEGERS
from onnxfix.targets import Target

from ._rebuilding import rebuilt
from ._shape_sources import RESIZING, source_problems

ID = "shape-tensor"
COST = 12

# The importers of the other operators want their sizes as weights, or (TopK) take them from the device.
OPS = (
    "ConstantOfShape", "Expand", "Loop", "OneHot", "Pad", "Range", "Reshape", "Resize", "Slice", "Split", "Tile",
    "Upsample",
)  # fmt: skip


def _shape_inputs(node: Node, ctx: Context) -> dict[int, Value]:
    if ctx.target.has("floats-in-shapes"):
        return node.size_inputs
    # Before floats can be shape tensors, the importers insist on weights for them, which other rules report.
    return {position: value for position, value in node.size_inputs.items() if value.dtype in INTEGERS}


def concerns(op: str, target: Target) -> bool:
    return target.has("explicit-batch") and op in target.operators


def find(node: Node, ctx: Context) -> Iterator[Problem]:
    for shape in _shape_inputs(node, ctx).values():
        if not shape.is_stored:
            yield from source_problems(shape, node, ctx)


def _may_come_from_device(node: Node, b: Builder, shape: Value) -> bool:
    takes_such_sizes = b.target.has("any-layer-in-shapes") and node.op not in RESIZING
    return takes_such_sizes and shape.is_static and not shape.from_shape


def _through_device(b: Builder, shape: Value) -> Value:
    """The same values, behind a layer that only the device can run. What feeds that layer is no shape tensor."""
    b.note("The size is computed on the device, so the engine waits for it in each run.")
    return b.reshape(b.CumSum(b.reshape(shape, [1, shape.size]), 0), shape.dims)  # each sum has one term


def fix(node: Node, b: Builder) -> Replacement:
    new_inputs = {}
    for position, shape in _shape_inputs(node, b.ctx).items():
        if any(problem.severity == "error" for problem in source_problems(shape, node, b.ctx)):
            new_shape = b.stored(shape) if shape.is_constant else rebuilt(b, shape)
            if new_shape is None and _may_come_from_device(node, b, shape):
                new_shape = _through_device(b, shape)
            if new_shape is None:
                reason = f"{shape.name} can't be expressed as an integer formula of dimensions"
                raise NotStatic(reason) if shape.from_shape else Unknown(reason)
            new_inputs[position] = new_shape
    return b.swap(node, new_inputs)
