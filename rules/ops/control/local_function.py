"""A node calls a function that the model itself defines.

PyTorch's dynamo exporter can write modules as local functions. Before 9.0 TensorRT takes the call for an unknown
operator, and prints `Plugin not found`.

`repair` puts the function's body in the call's place. On later releases it does so only where something in the body
needs a fix, and with `--precision fp16`, where each node has a precision of its own.
"""

from collections.abc import Iterator

from onnxfix.engine import Builder, Context, Node, Problem, Replacement

ID = "local-function"
COST = 0
ALWAYS = True


def _needs_fixing(inner: Node, ctx: Context) -> bool:
    if inner.body:
        return False  # the walk enters nested calls, so asking about them too would double the work at each level
    is_at_other_opset = not inner.domain and inner.opset != ctx.opset
    return bool(ctx.errors(inner) or ctx.forced_rules(inner)) or is_at_other_opset


def find(node: Node, ctx: Context) -> Iterator[Problem]:
    if node.body is None or node.op in ctx.options.plugins:
        return
    if not ctx.target.has("local-functions"):
        error = "Plugin not found, are the plugin name, version, and namespace correct?"
        yield Problem(f"{node.op} is a local function of the model, and {ctx.target} has none.", error)
    elif ctx.options.precision == "fp16" or any(_needs_fixing(inner, ctx) for inner in node.body.walk()):
        yield Problem("The body of this local function needs fixes, so repair inlines it.", severity="info")


def fix(node: Node, b: Builder) -> Replacement:
    return b.inline(node.body, checked=False) if node.body else None
