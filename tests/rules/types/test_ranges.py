import numpy as np
import onnx
import pytest
from onnxfix.rules.types.ranges import bounds, is_whole

from onnxfix.facts import infer_graph
from onnxfix.model.importer import import_model
from tests.support import model, run

STEPS = [
    "Tanh({a})", "Sigmoid({a})", "Abs({a})", "Neg({a})", "Relu({a})", "Floor({a})", "Ceil({a})", "Round({a})",
    "Add({a}, {c})", "Sub({a}, {c})", "Mul({a}, {c})", "Div({a}, {c})", "Max({a}, {c})", "Min({a}, {c})",
    "Clip({a}, low, high)", "Clip({a}, , low)", "Mod<fmod=1>({a}, {c})", "Exp({a})",
]  # fmt: skip


@pytest.mark.parametrize("seed", range(12))
def test_what_is_proved_holds(seed):
    rng, names, lines = np.random.default_rng(seed), ["x"], []
    for index in range(20):
        a, c = rng.choice(names[-4:]), rng.choice([*names, "low", "high"])
        lines.append(f"t{index} = " + rng.choice(STEPS).format(a=a, c=c))
        names.append(f"t{index}")
    outputs = ", ".join(f"float[500] {name}" for name in names[1:])
    proto = model(f"(float[500] x) => ({outputs}) {{ {' '.join(lines)} }}", low=-0.7, high=3.0)
    onnx.checker.check_model(proto)
    graph = import_model(proto).graph
    infer_graph(graph)
    for value, array in zip(graph.outputs, run(proto, {"x": rng.standard_normal(500) * 3}), strict=True):
        numbers, (low, high) = array[~np.isnan(array)], bounds(value)
        slack = 1e-6  # onnxruntime's Tanh and Sigmoid are approximations
        assert ((low - slack <= numbers) & (numbers <= high + slack)).all(), value
        assert not is_whole(value) or (numbers == np.floor(numbers)).all(), value
