"""The branches of an If give different shapes, or share an output's name.

TensorRT needs one shape for each output, and prints `IIfConditionalOutputLayer inputs must have the same shape`.
TensorRT-RTX needs only one rank. But where the data decides between two sizes, it fails if another axis is dynamic, or
if the If or its result lies in further control flow.
8.0 and 8.2 hold the names of both branches in one table, so the else branch must not reuse the name of an output of
the then branch. 8.0 also needs a condition of no higher rank than the outputs.

`repair` renames the tensors, and makes the condition a scalar. On TensorRT-RTX, outputs that differ along one axis
leave the If as vectors (`if-flat-outputs`). Otherwise different shapes go away only where the condition can be
decided: make the dimension that it tests static with `--shape`, or in PyTorch write `x[:, 0]` in place of
`x.squeeze(1)`.
"""

from collections.abc import Iterator

from onnxfix.engine import Builder, Context, Graph, Node, Problem, Remedy, Replacement, Value
from onnxfix.model.graph import alike
from onnxfix.results import Stage

from ._branch_sizes import are_refused
from ._conditions import tests_a_size

ID = "if-branches"
OPS = ("If",)
COST = 20


def _output_pairs(node: Node) -> list[tuple[Value, Value]]:
    return list(zip(node.attrs["then_branch"].outputs, node.attrs["else_branch"].outputs, strict=False))


def _reused_name(node: Node) -> str | None:
    """The name of an output of the then branch that the else branch gives to a tensor of its own."""
    branch = node.attrs["else_branch"]
    names = {value.name for inner in branch.walk() for value in inner.outputs}
    names.update(value.name for value in branch.initializers)
    return next((then.name for then, _ in _output_pairs(node) if then.name in names), None)


def _condition_outranks_output(node: Node, ctx: Context) -> bool:
    """8.0 selects, and raises the rank of only the then branch's tensor to that of the condition."""
    selects = "If" in ctx.target.operators and not ctx.target.has("if-layer")
    return selects and bool(node.input(0).shape) and any(value.shape == () for value in node.outputs)


def _different_shapes(node: Node, then: Value, otherwise: Value, ctx: Context) -> Problem:
    stage: Stage
    if ctx.target.has("compares-shapes-in-building"):
        error, stage = "", "build"
        if then.rank != otherwise.rank:
            error = "Must have inputs with equal ranks when condition is not a build-time constant."
    elif ctx.target.has("if-layer"):
        error = "IIfConditionalOutputLayer inputs must have the same shape."
        stage = "build" if alike(then.current, otherwise.current) else "parse"  # only the builder knows dynamic sizes
    else:  # the importer selects between the two, and so broadcasts them where the ranks agree
        error = "Cannot broadcast shapes that have different ranks!"
        stage = "result" if then.rank == otherwise.rank else "parse"
    return Problem(
        f"The branches of this If give {then.current.describe()} and {otherwise.current.describe()}, "
        f"and {ctx.target} needs one shape.",
        error,
        "Where a dynamic dimension decides the If, make it static with --shape, or avoid squeeze(dim) in the model.",
        stage=stage,
        remedy=Remedy.STATIC_SHAPES if tests_a_size(node.input(0)) else None,
    )


def find(node: Node, ctx: Context) -> Iterator[Problem]:
    target, condition = ctx.target, node.input(0)
    if node.op not in target.operators or ctx.is_weights(condition):
        return
    if condition.is_constant and target.has("if-folds-condition"):
        return
    for then, otherwise in _output_pairs(node):
        if are_refused(node, then.current, otherwise.current, ctx):
            yield _different_shapes(node, then, otherwise, ctx)
            return
        if then.name == otherwise.name and target.has("if-needs-distinct-names"):
            error = "TensorRT requires conditional subgraphs to have different output tensor names!"
            yield Problem(f"Both branches of this If call their output {then.name}, which {target} refuses.", error)
            return
    if target.has("if-needs-distinct-names") and (name := _reused_name(node)):
        message = f"Both branches of this If have a tensor {name}, and {target} gives the else branch's for both."
        yield Problem(message, stage="result")
    if _condition_outranks_output(node, ctx):
        message = f"{target} can't choose between scalars by a condition that is {condition.describe()}."
        yield Problem(message, "Invalid Node")


def fix(node: Node, b: Builder) -> Replacement:
    if _condition_outranks_output(node, b.ctx):
        node = node.copy()
        node.inputs = [b.reshape(node.input(0), [])]
    elif not _reused_name(node):
        return None
    return b.inline(Graph([], node.outputs, [], [node]))  # a copy has new names
