"""Follow the batch through one node. Each function returns its place in the outputs, or raises `Mixes`."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ... import ops
from ...facts.shapes_layout import permutation, slice_cuts, squeezed_axes
from ...facts.shapes_math import einsum_terms, reduced_axes
from ...facts.shapes_reshape import reshape_entries
from ...facts.shapes_sampling import pad_amounts, resize_scales, resized_axes
from ...model.dims import exact_divide, product
from ...model.graph import Node
from .editor import Editor, Mixes, Place

Follow = Callable[[Node, Editor], "Place | list[Place]"]
FOLLOWERS: dict[str, Follow] = {}


def _follows(*kinds: str) -> Callable[[Follow], Follow]:
    def register(function: Follow) -> Follow:
        FOLLOWERS.update(dict.fromkeys(kinds, function))
        return function

    return register


def _in_data(node: Node, editor: Editor, acts_on: Iterable[int] = ()) -> Place:
    """The place in input 0, for a node whose other inputs are the same for all samples."""
    if any(value in editor.places for value in node.inputs[1:]):
        raise Mixes("its weights or sizes would differ from sample to sample")
    place = editor.places[node.input(0)]
    if place.axis in map(node.input(0).axis, acts_on):
        raise Mixes("it works along the axis of the batch, so samples would mix")
    return place


def _first_batched(node: Node, editor: Editor) -> tuple[int, Place]:
    return next((index, editor.places[value]) for index, value in enumerate(node.inputs) if value in editor.places)


@_follows(*ops.UNARY, "Dropout")
def _unary(node: Node, editor: Editor) -> Place:
    return _in_data(node, editor)


@_follows("DequantizeLinear", "QuantizeLinear")
def _quantizing(node: Node, editor: Editor) -> Place:
    scale = node.input(1)
    if scale.rank > 1:
        return _in_data(node, editor, [axis for axis in range(scale.rank) if axis or scale.dims[0] != 1])
    return _in_data(node, editor, [node.attr("axis", 1)] if scale.size > 1 else [])


@_follows(*ops.BROADCASTING, "PRelu")
def _broadcasting(node: Node, editor: Editor) -> Place:
    index, place = _first_batched(node, editor)
    return _broadcast(node, editor, place.on(place.axis - node.input(index).rank))


def _broadcast(node: Node, editor: Editor, from_end: Place) -> Place:
    size = node.output.dims[from_end.axis]
    for index, value in enumerate(node.operands):
        axis = value.rank + from_end.axis
        if value not in editor.places and (axis < 0 or value.dims[axis] == 1):
            continue
        if axis < 0 or value.dims[axis] != size:
            raise Mixes("it broadcasts along the axis of the batch, so samples would mix")
        editor.give_each_sample(node, index, from_end.on(axis))
    return from_end.on(node.output.rank + from_end.axis)


@_follows(
    *("AveragePool", "GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool", "LpPool", "MaxPool"),
    *("BatchNormalization", "GroupNormalization", "InstanceNormalization", "LRN"),
    *("Conv", "ConvInteger", "ConvTranspose", "QLinearConv", "DepthToSpace", "SpaceToDepth"),
)
def _batch_first(node: Node, editor: Editor) -> Place:
    if node.attr("training_mode") or any(value.is_used for value in node.outputs[1:]):
        raise Mixes("its statistics or indices would span the whole batch")
    return _in_data(node, editor, range(1, node.input(0).rank))


@_follows("GridSample")
def _grid_sample(node: Node, editor: Editor) -> Place:
    place = _first_batched(node, editor)[1].on(0)
    for index in (0, 1):
        editor.give_each_sample(node, index, place)
    return place


@_follows(*ops.SOFTMAXES, "LayerNormalization", "RMSNormalization", "LpNormalization", "Split", "TopK")
def _along_an_axis(node: Node, editor: Editor) -> Place:
    data = node.input(0)
    axis = data.axis(node.attr("axis", 0))
    is_flattened = (
        node.opset < 13 if node.op in ops.SOFTMAXES else node.op in ("LayerNormalization", "RMSNormalization")
    )
    return _in_data(node, editor, range(axis, data.rank) if is_flattened else [axis])


@_follows("CumSum")
def _cumulative(node: Node, editor: Editor) -> Place:
    return _in_data(node, editor, node.input(1).ints())


@_follows("Trilu")
def _triangle(node: Node, editor: Editor) -> Place:
    return _in_data(node, editor, [-2, -1])


@_follows(*ops.REDUCTIONS, *ops.ARG_REDUCTIONS)
def _reducing(node: Node, editor: Editor) -> Place:
    axes = [node.input(0).axis(node.attr("axis"))] if node.op in ops.ARG_REDUCTIONS else reduced_axes(node)
    place = _in_data(node, editor, axes)
    return place if node.attr("keepdims") else place.on(place.axis - sum(axis < place.axis for axis in axes))


@_follows("Transpose")
def _transpose(node: Node, editor: Editor) -> Place:
    place = _in_data(node, editor)
    return place.on(permutation(node).index(place.axis))


@_follows("Pad")
def _pad(node: Node, editor: Editor) -> Place:
    return _in_data(node, editor, [axis for axis, amounts in enumerate(pad_amounts(node)) if amounts != (0, 0)])


@_follows("Tile")
def _tile(node: Node, editor: Editor) -> Place:
    return _in_data(node, editor, [axis for axis, times in enumerate(node.input(1).entries()) if times != 1])


@_follows("Slice")
def _slice(node: Node, editor: Editor) -> Place:
    place, data = _in_data(node, editor), node.input(0)
    for position, (axis, _, _, step) in enumerate(slice_cuts(node)):
        if axis != place.axis:
            continue
        if step != 1 or node.output.dims[axis] != data.dims[axis]:
            raise Mixes("it picks from the axis of the batch, so samples would mix")
        for index, bound in ((1, 0), (2, 2**63 - 1)):  # it takes the whole axis, whatever numbers it has for that
            bounds = node.input(index).ints()
            node.inputs[index] = editor.vector([*bounds[:position], bound, *bounds[position + 1 :]])
        node.inputs[3:] = [value and editor.vector(value.ints()) for value in node.inputs[3:]]
        node.verbatim = False
    return place


@_follows("Expand")
def _expand(node: Node, editor: Editor) -> Place:
    place, data, sizes = _in_data(node, editor), node.input(0), node.input(1)
    from_end = place.axis - data.rank
    if node.output.dims[from_end] != data.dims[place.axis]:
        raise Mixes("it repeats along the axis of the batch, so samples would mix")
    if -from_end <= sizes.size and sizes.entries()[from_end] != 1:
        if sizes.entries()[from_end] != data.dims[place.axis]:
            raise Mixes("its size on the axis of the batch is not known")
        editor.multiply(node, 1, sizes.size + from_end)
    return place.on(node.output.rank + from_end)


@_follows("Resize", "Upsample")
def _resize(node: Node, editor: Editor) -> Place:
    old, new = node.input(0).dims, node.output.dims
    place = _in_data(node, editor, [axis for axis, size in enumerate(old) if size != new[axis]])
    axes, scales = resized_axes(node), resize_scales(node)
    if place.axis not in axes:
        return place
    crops = node.attr("coordinate_transformation_mode") == "tf_crop_and_resize"
    keeps_ratio = node.attr("keep_aspect_ratio_policy", "stretch") != "stretch"
    if crops or keeps_ratio or (scales and scales.entries()[axes.index(place.axis)] != 1):
        raise Mixes("it resizes the axis of the batch, so samples would mix")
    if not scales:
        editor.multiply(node, 3, axes.index(place.axis))
    return place


@_follows("Concat")
def _concat(node: Node, editor: Editor) -> Place:
    _, place = _first_batched(node, editor)
    if place.axis == node.output.axis(node.attr("axis", 1)):
        raise Mixes("it joins tensors along the axis of the batch, so samples would mix")
    for index in range(len(node.inputs)):
        editor.give_each_sample(node, index, place)
    return place


@_follows("Gather")
def _gather(node: Node, editor: Editor) -> Place:
    data, indices = node.operands
    axis = data.axis(node.attr("axis"))
    if data not in editor.places:
        return editor.places[indices].on(axis + editor.places[indices].axis)
    place = _in_data(node, editor, [axis])
    return place if place.axis < axis else place.on(place.axis + indices.rank - 1)


@_follows("GatherElements", "Scatter", "ScatterElements")
def _by_elements(node: Node, editor: Editor) -> Place:
    _, place = _first_batched(node, editor)
    sizes = {value.dims[place.axis] for value in node.operands}
    if place.axis == node.output.axis(node.attr("axis")) or len(sizes) > 1:
        raise Mixes("it picks from the axis of the batch, so samples would mix")
    for index in range(len(node.inputs)):
        editor.give_each_sample(node, index, place)
    return place


@_follows("MatMul", "MatMulInteger")
def _matmul(node: Node, editor: Editor) -> Place:
    left, right = node.operands[:2]
    index, place = _first_batched(node, editor)
    from_end = place.axis - node.input(index).rank
    if min(left.rank, right.rank) < 2 or any(value.size > 1 for value in node.operands[2:]):
        raise Mixes("it is not known to keep samples apart")
    if from_end < -2:
        return _broadcast(node, editor, place.on(from_end))
    is_summed = from_end == (-1, -2)[index]
    if is_summed or (left in editor.places and right in editor.places):
        raise Mixes("it multiplies along the axis of the batch, so samples would mix")
    return place.on(node.output.rank + from_end)


@_follows("Gemm")
def _gemm(node: Node, editor: Editor) -> Place:
    if node.input(0) not in editor.places or node.input(1) in editor.places:
        raise Mixes("its weights would differ from sample to sample")
    place = editor.places[node.input(0)]
    if place.axis != node.attr("transA"):
        raise Mixes("it multiplies along the axis of the batch, so samples would mix")
    bias = node.optional(2)
    if bias and (bias in editor.places or (bias.rank == 2 and bias.dims[0] != 1)):
        editor.give_each_sample(node, 2, place.on(0))
    return place.on(0)


@_follows("Einsum")
def _einsum(node: Node, editor: Editor) -> Place:
    (terms, result), (first, place) = einsum_terms(node), _first_batched(node, editor)
    letter = terms[first][place.axis]
    for index, (term, value) in enumerate(zip(terms, node.operands, strict=True)):
        if letter not in result or term.count(letter) > 1 or (value in editor.places and letter not in term):
            raise Mixes("it multiplies along the axis of the batch, so samples would mix")
        if letter in term:
            editor.give_each_sample(node, index, place.on(term.index(letter)))
    return place.on(result.index(letter))


@_follows(*ops.DEFAULT_ACTIVATIONS)
def _recurrent(node: Node, editor: Editor) -> list[Place]:
    if any(value in editor.places for value in node.inputs[1:4]):
        raise Mixes("its weights would differ from sample to sample")
    place = _first_batched(node, editor)[1].on(0 if node.attr("layout") else 1)
    for index, own in ((0, place), (4, place.on(0)), (5, place), (6, place)):  # the data, the lengths and the states
        if node.optional(index):
            editor.give_each_sample(node, index, own)
    return [place.on(2 * place.axis), place, place]


@_follows("Attention")
def _attention(node: Node, editor: Editor) -> Place:
    place = _first_batched(node, editor)[1].on(0)
    for index, value in enumerate(node.inputs):
        is_shared_mask = index == 3 and value and value not in editor.places and value.dims[-4:-3] in ((), (1,))
        if value and not is_shared_mask:
            if index == 3 and value.rank < 4:
                raise Mixes("its mask has no axis for the batch")
            editor.give_each_sample(node, index, place)
    return place


@_follows("Unsqueeze")
def _unsqueeze(node: Node, editor: Editor) -> Place | list[Place]:
    place, added = _in_data(node, editor), set(map(node.output.axis, node.input(1).ints()))
    if node.output.is_static and node.input(0).dims[place.axis] != 1 and _after_reshaping(node, place).axis in added:
        return _reshaping(node, editor)  # the batch was squeezed into another axis, and gets its own again
    return place.on([axis for axis in range(node.output.rank) if axis not in added][place.axis])


@_follows("Flatten", "Reshape", "Squeeze")
def _reshaping(node: Node, editor: Editor) -> Place:
    old, data = _in_data(node, editor), node.input(0)
    if node.op == "Squeeze" and node.optional(1) and old.axis not in (axes := squeezed_axes(node)):
        return old.on(old.axis - sum(axis < old.axis for axis in axes))
    new = _after_reshaping(node, old)
    if node.op == "Flatten" and new.axis == 0 and old.axis < node.attr("axis") % (data.rank + 1):
        return new
    if node.output.is_static:
        editor.make_reshape(node, new)
        return new
    entries = reshape_entries(node) if node.op == "Reshape" else [None]
    copied = {axis for axis, entry in enumerate(entries) if entry == 0}
    if None in entries or (old.axis != new.axis and copied & {old.axis, new.axis}):
        raise Mixes("its sizes are not known before it runs")
    if entries[new.axis] not in (-1, 0):
        editor.multiply(node, 1, new.axis)
    return new


def _after_reshaping(node: Node, old: Place) -> Place:
    """The elements keep their order, so the batch stays behind as many of them as it was.

    Between two axes it could join either. Any choice is right, but a later node may take only one.
    """
    ahead, dims = product(node.input(0).dims[: old.axis]) * old.outer, node.output.dims
    fitting = []
    for axis, size in enumerate(dims):
        outer = exact_divide(ahead, product(dims[:axis]))
        if outer is not None and exact_divide(size, outer) is not None:
            fitting.append(Place(axis, outer))
    if not fitting:
        raise Mixes("its result has no axis that could hold the batch")
    own_axes = [place for place in fitting if dims[place.axis] == 1]
    if own_axes:
        return old if old in own_axes else own_axes[0]
    return next((place for place in fitting if place.outer == 1 and place.axis < len(dims) - 1), fitting[0])
