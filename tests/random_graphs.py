"""Compose seeded random models of the operators that exporters write, at any opset, static or dynamic."""

import random

import numpy as np
from onnx import TensorProto, helper, numpy_helper

INT64_MAX = 2**63 - 1
STEPS = []


def step(since):
    def register(function):
        STEPS.append((since, function))
        return function

    return register


class Composer:
    """Every step maps a float image to another. `dims` is its shape at the smallest inputs that the tests feed."""

    def __init__(self, seed):
        self.rng, self.arrays = random.Random(seed), np.random.default_rng(seed)
        self.opset = self.pick(9, 10, 11, 12, 13, 14, 16, 17, 18, 19, 20, 21)
        self.dims = [self.pick(1, 2), 4, self.pick(6, 8), self.pick(6, 7)]
        self.dynamic = self.pick(set(), {0}, {0}, {0, 2, 3})
        self.nodes, self.weights = [], []

    def pick(self, *choices):
        return self.rng.choice(choices)

    def fixed_axis(self):
        return self.pick(*(axis for axis in (1, 2, 3) if axis not in self.dynamic))

    def either_way(self, axis):
        return axis - 4 if self.opset >= 11 and self.pick(True, False) else axis

    def const(self, content, dtype=None):
        array = np.asarray(content)
        array = array.astype(dtype or (np.float32 if array.dtype.kind == "f" else np.int64))
        if self.pick(True, False):
            return self.op("Constant", value=numpy_helper.from_array(array))
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *dims):
        return self.const(self.arrays.standard_normal(dims) / 2)

    def op(self, kind, *inputs, outputs=1, **attributes):
        names = [f"t{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(kind, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def with_list(self, kind, x, since, name, items, **attributes):
        """An operator that takes a list as an attribute below an opset, and as an input from it on."""
        if self.opset >= since:
            return self.op(kind, x, self.const(items), **attributes)
        return self.op(kind, x, **{name: items}, **attributes)

    def size(self, x, axis):
        size = self.op("Gather", self.op("Shape", x), self.const(axis))
        return self.with_list("Unsqueeze", size, 13, "axes", [0])

    def reduce(self, kind, x, axes, **attributes):
        return self.with_list(kind, x, 13 if kind == "ReduceSum" else 18, "axes", axes, **attributes)


@step(9)
def activation(g, x):
    newer = {"Celu": 12, "HardSwish": 14, "Mish": 18, "Gelu": 20}
    kinds = ["Relu", "Tanh", "Erf", "Softsign", "Sin", "Shrink", *(op for op in newer if g.opset >= newer[op])]
    return g.op(g.pick(*kinds), x)


@step(9)
def clip(g, x):
    return g.op("Clip", x, g.const(-0.5), g.const(1.0)) if g.opset >= 11 else g.op("Clip", x, min=-0.5, max=1.0)


@step(9)
def broadcast(g, x):
    shape = g.pick((), (g.dims[1], 1, 1), (1, g.dims[1], 1, 1))
    return g.op(g.pick("Add", "Mul", "Sub", "Max"), x, g.weight(*shape))


@step(9)
def select(g, x):
    compare = g.pick("Greater", "Less", *(["GreaterOrEqual", "LessOrEqual"] if g.opset >= 12 else []))
    return g.op("Where", g.op(compare, x, g.const(0.0)), x, g.op("Neg", x))


@step(9)
def convolution(g, x):
    kind, channels = g.pick("Conv", "ConvTranspose"), g.dims[1]
    return g.op(kind, x, g.weight(channels, channels, 3, 3), g.weight(channels), kernel_shape=[3, 3], pads=[1] * 4)


@step(10)
def pooling(g, x):
    if min(g.dims[2:]) < 5:
        return x
    kind = g.pick("MaxPool", "AveragePool")
    more = {"dilations": [2, 1]} if (kind == "MaxPool" or g.opset >= 19) and g.pick(True, False) else {}
    ceil = g.pick(0, 1)
    extents = [3 if more else 2, 2]
    g.dims[2:] = [(size - extent + ceil) // 2 + 1 for size, extent in zip(g.dims[2:], extents, strict=True)]
    return g.op(kind, x, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=ceil, **more)


@step(9)
def normalization(g, x):
    channels = g.dims[1]
    if g.opset >= 17 and 3 not in g.dynamic and g.dims[3] > 2:
        return g.op("LayerNormalization", x, g.weight(g.dims[3]), g.weight(g.dims[3]), epsilon=0.01)
    return g.op("InstanceNormalization", x, g.weight(channels), g.weight(channels), epsilon=0.01)


@step(9)
def softmax(g, x):
    return g.op(g.pick("Softmax", "LogSoftmax"), x, axis=g.either_way(g.pick(1, 2, 3)))


@step(9)
def reduction(g, x):
    kind = g.pick("ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2", "ReduceLogSumExp")
    return g.op("Add", x, g.reduce(kind, x, [g.either_way(axis) for axis in g.pick([1], [3], [2, 3])]))


@step(9)
def squeeze(g, x):
    axis = g.pick(1, 2, 3)
    less = g.with_list("Squeeze", g.reduce("ReduceMean", x, [axis]), 13, "axes", [g.either_way(axis)])
    return g.op("Mul", x, g.with_list("Unsqueeze", g.op("Tanh", less), 13, "axes", [axis]))


@step(9)
def view(g, x):
    sizes = [g.size(x, axis) for axis in range(4)]
    flat = g.op("Reshape", x, g.op("Concat", *sizes[: g.pick(1, 2)], g.const([-1]), axis=0))
    return g.op("Reshape", g.op("Tanh", flat), g.op("Concat", *sizes, axis=0))


@step(9)
def pad(g, x):
    amounts = [g.rng.randrange(min(size, 3)) for size in g.dims[2:] * 2]
    g.dims[2:] = [size + amounts[axis] + amounts[axis + 2] for axis, size in enumerate(g.dims[2:])]
    pads = [0, 0, *amounts[:2], 0, 0, *amounts[2:]]
    return g.with_list("Pad", x, 11, "pads", pads, mode=g.pick("constant", "reflect", "edge"))


@step(11)
def resize(g, x):
    mode = g.pick("nearest", "linear", "linear", "cubic")
    coordinates = "asymmetric" if mode == "nearest" else g.pick("half_pixel", "align_corners", "asymmetric")
    rounding = {"nearest_mode": g.pick("floor", "ceil", "round_prefer_floor")} if mode == "nearest" else {}
    g.dims[2:] = [2 * size for size in g.dims[2:]]
    roi, scales = "" if g.opset >= 13 else g.const([], np.float32), g.const([1.0, 1.0, 2.0, 2.0])
    return g.op("Resize", x, roi, scales, mode=mode, coordinate_transformation_mode=coordinates, **rounding)


@step(10)
def slicing(g, x):
    axis = g.pick(2, 3)
    if g.dims[axis] < 4:
        return x
    bounds = g.pick((1, INT64_MAX, 1), (0, -1, 1), (0, INT64_MAX, 2), (-1, -INT64_MAX, -1), (-3, INT64_MAX, 1))
    g.dims[axis] = len(range(g.dims[axis])[slice(*bounds)])
    start, end, stride = (g.const([bound]) for bound in bounds)
    return g.op("Slice", x, start, end, g.const([g.either_way(axis)]), stride)


@step(9)
def split(g, x):
    sizes = [1, g.dims[1] - 1]
    first, rest = g.with_list("Split", x, 13, "split", sizes, axis=g.either_way(1), outputs=2)
    return g.op("Concat", rest, g.op("Tanh", first), axis=g.either_way(1))


@step(11)
def gather(g, x):
    axis = g.fixed_axis()
    size = g.dims[axis]
    return g.op("Gather", x, g.const([g.rng.randrange(-size, size) for _ in range(size)]), axis=axis)


@step(9)
def tile(g, x):
    g.dims[1] *= 2
    return g.op("Tile", x, g.const([1, 2, 1, 1]))


@step(9)
def expand(g, x):
    return g.op("Sub", x, g.op("Expand", g.reduce("ReduceMax", x, [1]), g.op("Shape", x)))


@step(11)
def cumulative_sum(g, x):
    return g.op("CumSum", x, g.const(g.either_way(g.pick(1, 2, 3))), reverse=g.pick(0, 1), exclusive=g.pick(0, 1))


@step(12)
def einsum(g, x):
    return g.op("Einsum", x, g.weight(g.dims[1], g.dims[1]), equation=g.pick("nchw,cd->ndhw", "nchw,dc->ndhw"))


@step(14)
def triangle(g, x):
    return g.op("Trilu", x, g.const(g.pick(-1, 0, 1)), upper=g.pick(0, 1))


@step(11)
def top_values(g, x):
    values, _ = g.op("TopK", x, g.const([g.dims[1]]), axis=1, largest=g.pick(0, 1), outputs=2)
    return values


@step(9)
def through_double(g, x):
    wide = g.op("Mul", g.op("Cast", x, to=TensorProto.DOUBLE), g.const(0.5, np.float64))
    return g.op("Cast", wide, to=TensorProto.FLOAT)


@step(9)
def scaled_by_size(g, x):
    return g.op("Div", x, g.op("Sqrt", g.op("Cast", g.size(x, g.pick(1, 3)), to=TensorProto.FLOAT)))


def compose(seed):
    """A model, and two feeds that differ in every dynamic size."""
    g = Composer(seed)
    smallest, x = list(g.dims), "x"
    for _ in range(g.pick(1, 2, 3, 4)):
        x = g.pick(*(function for since, function in STEPS if since <= g.opset))(g, x)
    g.nodes.append(helper.make_node("Tanh", [x], ["y"]))
    declared = ["NCHW"[axis] if axis in g.dynamic else size for axis, size in enumerate(smallest)]
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, declared)]
    outputs = [helper.make_tensor_value_info("y", TensorProto.FLOAT, [None] * 4)]
    graph = helper.make_graph(g.nodes, f"seed{seed}", inputs, outputs, g.weights)
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", g.opset)], ir_version=8 + 2 * (g.opset > 18)
    )
    helper.set_model_props(model, {"seed": str(seed)})
    larger = [size + 2 * axis + 1 if axis in g.dynamic else size for axis, size in enumerate(smallest)]
    return model, [{"x": g.arrays.standard_normal(shape).astype(np.float32)} for shape in (smallest, larger)]
