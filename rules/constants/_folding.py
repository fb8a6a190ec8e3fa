"""Which nodes the folding rules may replace by their result, and that result."""

from onnxfix import ops
from onnxfix.engine import Builder, Context, Node, Replacement, Value
from onnxfix.facts.evaluate import BY_REFERENCE, EVALUATORS
from onnxfix.model.dtypes import INT8, NUMPY_NATIVE, UINT8
from onnxfix.model.limits import MAX_FOLDED_BYTES

# Quantization must stay, and random numbers. Where inference could compute a node and has not, it had its reason.
_NOT_FOR_ONNXRUNTIME = ops.QUANTIZED | ops.RANDOM | BY_REFERENCE | {"Dropout", *EVALUATORS}


def is_foldable(node: Node, ctx: Context) -> bool:
    """Whether the node's result is constant, and folding it would not undo another rule's fix."""
    if node.op == "Constant":
        return False
    if not all(output.is_constant for output in node.outputs):
        return _takes_onnxruntime(node)
    if node.op == "Greater" and ctx.target.has("bool-tensors") and not ctx.target.has("bool-weights"):
        return not all(value.is_stored for value in node.operands)  # `bool-weights` writes a constant mask so
    if node.op == "Identity" and (node.output.is_output or _must_be_tensor(node.output, ctx)):
        return not node.input(0).is_stored  # `constant-output` and `input-must-be-tensor` make a tensor of weights so
    if node.op == "Cast" and _is_byte_output(node.output, ctx):
        return not node.input(0).is_stored  # and `byte-output` so
    return True


def folded(node: Node, b: Builder) -> Replacement:
    if all(output.is_constant for output in node.outputs):
        return [b.stored(output) for output in node.outputs]
    from onnxfix.facts.onnx_runtime import run_node  # few models need it, and it slows the start of `check`

    return [None if array is None else b.const(array) for array in run_node(node)]


def _takes_onnxruntime(node: Node) -> bool:
    """Whether only constants feed a layer, such as Conv or Resize, which inference does not compute."""
    if not node.operands or not all(value.is_constant for value in node.operands):
        return False
    if node.domain or node.schema is None or node.inner_graphs or node.invalid or node.op in _NOT_FOR_ONNXRUNTIME:
        return False
    tensors = [*node.operands, *(output for output in node.outputs if output.name)]
    if not all(value.is_static and value.dtype in NUMPY_NATIVE for value in tensors):
        return False
    return sum(value.nbytes for value in tensors) <= MAX_FOLDED_BYTES


def _is_byte_output(value: Value, ctx: Context) -> bool:
    """Whether the release can make this output by a Cast, and not as a constant."""
    capability = {INT8: "strongly-typed", UINT8: "uint8-io"}.get(value.dtype)
    return value.is_output and capability is not None and ctx.target.has(capability)


def _must_be_tensor(value: Value, ctx: Context) -> bool:
    """Whether a reader that won't be folded itself takes no weights in its place."""
    readers = (user for user in value.users if not user.output.is_constant and user.inputs[0] is value)
    is_of_use = not ctx.target.keeps_weights("Identity")
    return is_of_use and any(limit.tensor for user in readers for limit in ctx.target.limits(user.op))


def is_better_computed(node: Node, ctx: Context) -> bool:
    """Whether a shape can be computed from this node's result, and could not from the same values as BOOL weights."""
    if node.op not in ops.COMPARISONS and node.op not in ops.LOGIC:
        return False
    takes_only_logic = ctx.target.has("logic-in-shapes") and not ctx.target.has("bool-casts-in-shapes")
    return takes_only_logic and _feeds_dynamic_shape(node.output)


def _feeds_dynamic_shape(value: Value) -> bool:
    """Whether sizes are computed from it at run time, as in PyTorch's expand(): Where(Equal(shape, -1), 1, shape)."""
    waiting, seen = [value], {value}
    while waiting:
        tensor = waiting.pop()
        for user in tensor.users:
            if not tensor.is_constant and any(size.current is tensor.current for size in user.size_inputs.values()):
                return True
            if user.op not in ops.MEASURING:
                small = {output for output in user.outputs if output.is_static and output.rank <= 1}  # as shapes are
                waiting += small - seen
                seen |= small
    return False
