"""Judge a conversion: `judge_half.py ORIGINAL CONVERTED SHAPES`. Prints its errors and its share in FP16, as JSON.

Each FP16 layer's result is rounded, which onnxruntime alone would leave out.
"""

import json
import math
import sys
from pathlib import Path

import numpy as np

from onnxfix.facts import refresh
from onnxfix.facts.cost import Sizes
from onnxfix.model import reader
from onnxfix.model.dtypes import FLOAT16
from onnxfix.model.graph import Model
from onnxfix.model.importer import import_model
from onnxfix.model.weights import Spill
from onnxfix.precision.running import run
from onnxfix.precision.simulation import share_off
from onnxfix.verify.runtime import DoesNotRun, checker_fault

RUNS = 3


def draw(name: str, shape: list[int], rng: np.random.Generator, is_normal: bool) -> np.ndarray:
    """Tokens, a mask whose last quarter is padding, or floats: standard normal, or else between 0 and 1."""
    if name == "attention_mask":
        return np.broadcast_to(np.arange(shape[1]) < 0.75 * shape[1], shape).astype(np.int64)
    if name == "token_type_ids":
        return np.zeros(shape, np.int64)
    if name.endswith("_ids"):
        return rng.integers(1000, 20000, shape)
    return rng.standard_normal(shape, np.float32) if is_normal else rng.random(shape, np.float32)


def load(path: Path) -> Model:
    model = import_model(reader.load(path))
    refresh(model)
    return model


def judge(original: Path, converted: Path, shapes: dict[str, list[int]]) -> tuple[str, str]:
    if checker_fault(converted):
        return "invalid", ""
    rng, model = np.random.default_rng(1), load(converted)
    feeds = [{name: draw(name, shape, rng, n < RUNS) for name, shape in shapes.items()} for n in range(2 * RUNS)]
    sizes = Sizes(model.graph, {name: tuple(shape) for name, shape in shapes.items()})
    work = {node: sizes.multiply_adds(node) for node in model.graph.walk()}
    share = f"{sum(count for node, count in work.items() if node.output.dtype == FLOAT16) / sum(work.values()):.0%}"
    with Spill() as spill:
        expected = run(load(original), feeds, spill)
        try:
            actual = run(model, feeds, spill)
        except DoesNotRun:
            return "does not run", share
    errors = [max(share_off(old[name], new[name]) for name in old) for old, new in zip(expected, actual, strict=True)]
    return "NaN or Inf" if math.isinf(max(errors)) else f"{max(errors[:RUNS]):.2%}, {max(errors[RUNS:]):.2%}", share


if __name__ == "__main__":
    print(json.dumps(judge(Path(sys.argv[1]), Path(sys.argv[2]), json.loads(sys.argv[3]))))
