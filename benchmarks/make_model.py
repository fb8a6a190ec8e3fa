"""Write a transformer-shaped model: `make_model.py OUT.onnx BLOCKS WIDTH [--external]`.

A block is a LayerNormalization, a two-layer perceptron six times as wide, and a `view()` as PyTorch exports it:
13 nodes. 12 blocks of width 768 make 340 MB.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper, parser

TOKENS = 16
BLOCK = """
    n{i} = LayerNormalization(x{i}, scale{i}, bias{i})
    u{i} = MatMul(n{i}, up{i})
    r{i} = Relu(u{i})
    d{i} = MatMul(r{i}, down{i})
    s{i} = Shape(d{i})
    first{i} = Constant<value = int64 {{0}}>()
    b{i} = Gather(s{i}, first{i})
    axes{i} = Constant<value = int64[1] {{0}}>()
    v{i} = Unsqueeze(b{i}, axes{i})
    rest{i} = Constant<value = int64[2] {{{tokens}, {width}}}>()
    c{i} = Concat<axis = 0>(v{i}, rest{i})
    y{i} = Reshape(d{i}, c{i})
    x{next} = Add(x{i}, y{i})
"""


def write(path: Path, blocks: int, width: int, external: bool) -> None:
    nodes = "".join(BLOCK.format(i=i, next=i + 1, tokens=TOKENS, width=width) for i in range(blocks))
    kind = f"float[N,{TOKENS},{width}]"
    model = parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 17]> g ({kind} x0) => ({kind} x{blocks}) {{{nodes}}}'
    )
    for index, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}_{index}"
    shapes = {"scale": (width,), "bias": (width,), "up": (width, 6 * width), "down": (6 * width, width)}
    rng, data = np.random.default_rng(0), path.with_suffix(".data")
    with data.open("wb") as file:
        for index in range(blocks):
            for name, shape in shapes.items():
                array = rng.standard_normal(shape, np.float32) / np.float32(shape[0] ** 0.5)
                if external:
                    tensor = model.graph.initializer.add(name=f"{name}{index}", dims=shape, data_location="EXTERNAL")
                    tensor.data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
                    for key, value in {"location": data.name, "offset": file.tell(), "length": array.nbytes}.items():
                        tensor.external_data.add(key=key, value=str(value))
                    array.tofile(file)
                else:
                    model.graph.initializer.append(numpy_helper.from_array(array, f"{name}{index}"))
    if not external:
        data.unlink()
    onnx.save(model, path)


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("path", type=Path)
    arguments.add_argument("blocks", type=int)
    arguments.add_argument("width", type=int)
    arguments.add_argument("--external", action="store_true")
    write(**vars(arguments.parse_args()))
