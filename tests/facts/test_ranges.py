import math

import numpy as np
import onnx
import pytest

from onnxfix.facts import count_users, infer_graph, range_of, seed_inputs
from onnxfix.model.importer import import_model
from onnxfix.model.stated import Stated
from tests.support import model, run

STEPS = [
    "Tanh({a})", "Sigmoid({a})", "Abs({a})", "Neg({a})", "Relu({a})", "Floor({a})", "Ceil({a})", "Round({a})",
    "Add({a}, {c})", "Sub({a}, {c})", "Mul({a}, {c})", "Div({a}, {c})", "Max({a}, {c})", "Min({a}, {c})",
    "Clip({a}, low, high)", "Clip({a}, , low)", "Mod<fmod=1>({a}, {c})", "Exp({a})", "Log({a})", "Sqrt({a})",
    "Pow({a}, two)", "Reciprocal({a})", "Sign({a})", "Softsign({a})", "Asin({a})", "Sin({a})", "CumSum({a}, axis)",
    "Softmax({a})", "Softplus({a})",
]  # fmt: skip
INTEGER_STEPS = [
    "Abs({a})", "Neg({a})", "Add({a}, {c})", "Sub({a}, {c})", "Max({a}, {c})", "Min({a}, {c})", "Mod({a}, high)",
    "Mod({a}, low)", "Mod<fmod=1>({a}, high)", "Div({a}, low)", "Mul({a}, low)", "Clip({a}, low, high)",
]  # fmt: skip


def graph_of(proto):
    graph = import_model(proto).graph
    infer_graph(graph)
    count_users(graph)
    seed_inputs(graph, Stated())
    return graph


def range_at_output(text, **weights):
    return range_of(graph_of(model(text, **weights)).outputs[0])


def assert_proofs_hold(seed, steps, element, x, **weights):
    rng, names, lines = np.random.default_rng(seed), ["x"], []
    for index in range(14):
        a, c = rng.choice(names[-4:]), rng.choice([*names, "low", "high"])
        lines.append(f"t{index} = " + rng.choice(steps).format(a=a, c=c))
        names.append(f"t{index}")
    outputs = ", ".join(f"{element}[{x.size}] {name}" for name in names[1:])
    proto = model(f"({element}[{x.size}] x) => ({outputs}) {{ {' '.join(lines)} }}", **weights)
    onnx.checker.check_model(proto)
    for value, array in zip(graph_of(proto).outputs, run(proto, {"x": x}), strict=True):
        numbers, proved, where = array[~np.isnan(array)], range_of(value), (value, lines)
        slack = 1e-6  # onnxruntime's Tanh and Sigmoid are approximations
        assert ((proved.low - slack <= numbers) & (numbers <= proved.high + slack)).all(), where
        assert not proved.whole or (numbers == np.floor(numbers)).all(), where
        assert proved.may_be_nan or not np.isnan(array).any(), where
        assert proved.may_be_inf or not np.isinf(array).any(), where


@pytest.mark.parametrize("zero", [np.int8(-128), np.int8(0), np.uint8(57)])
@pytest.mark.parametrize("before", ["Identity(x)", "Relu(x)", "Tanh(x)"])
def test_what_is_proved_of_quantized_values_holds_and_is_tight(zero, before):
    body = f"t = {before} q = QuantizeLinear(t, s, z) y = DequantizeLinear(q, s, z)"
    text, constants = f"(float[2] x) => (float[2] y) {{ {body} }}", {"s": 0.03, "z": zero}
    (ends,) = run(model(text, **constants), {"x": np.float32([-100, 100])})
    proved = range_at_output(text, **constants)
    assert ends[0] - 0.031 <= proved.low <= ends[0] and ends[1] <= proved.high <= ends[1] + 0.031


@pytest.mark.parametrize("seed", range(60))
def test_what_is_proved_of_floats_holds(seed):
    x = np.concatenate([np.random.default_rng(seed).standard_normal(200) * 3, [0, -0.0, 1, -1, 100, -100]])
    assert_proofs_hold(seed, STEPS, "float", x, low=-0.7, high=3.0, two=2.0, axis=0)


@pytest.mark.parametrize("seed", range(20))
def test_what_is_proved_of_integers_holds(seed):
    assert_proofs_hold(seed, INTEGER_STEPS, "int64", np.arange(-50, 50), low=-3, high=7)


@pytest.mark.parametrize(("last", "low", "made_negative"), [(4, 0, False), (3, -1, True)])
def test_counting_back_from_a_position(last, low, made_negative):
    proved = range_at_output("(float[5] x) => (int64[1] y) { i = ArgMax(x)  y = Sub(last, i) }", last=last)
    assert (proved.low, proved.high, proved.made_negative) == (low, last, made_negative)


@pytest.mark.parametrize(
    ("body", "made_negative"),
    [
        ("y = Identity(i)", False),
        ("y = Sub(i, j)", True),
        ("c = Less(i, j)  y = Where(c, minus, j)", True),
        ("d = Sub(i, j)  c = Less(d, zero)  e = Add(d, ten)  y = Where(c, e, d)", False),
        ("d = Sub(i, j)  q = Div(d, ten)  m = Mul(q, ten)  y = Sub(d, m)", False),
        ("d = Sub(i, j)  q = Div(d, ten)  m = Mul(q, j)  y = Sub(d, m)", True),
    ],
)
def test_who_makes_an_index_negative(body, made_negative):
    proved = range_at_output(f"(int64[3] i, int64[3] j) => (int64[3] y) {{ {body} }}", minus=-1, zero=0, ten=10)
    assert proved.low < 0
    assert proved.made_negative == made_negative


@pytest.mark.parametrize(("dividend", "low"), [("Abs(i)", 0), ("Neg(i)", -1 - 2**63 // 3)])
def test_pytorchs_floor_division_rounds_only_what_is_negative(dividend, low):
    body = (
        f"a = {dividend}  q = Div(a, d)  m = Less(a, zero)  n = Less(d, zero)  differ = Xor(m, n)  r = Mod(a, d)"
        "  exact = Equal(r, zero)  rest = Not(exact)  down = And(differ, rest)  p = Sub(q, one)  y = Where(down, p, q)"
    )
    proved = range_at_output(f"(int64[3] i) => (int64[3] y) {{ {body} }}", d=3, zero=0, one=1)
    assert proved.low == pytest.approx(low)


def test_a_tensor_less_itself_is_zero():
    proved = range_at_output("(int64[3] i) => (int64[3] y) { y = Sub(i, i) }")
    assert (proved.low, proved.high) == (0, 0)


def test_an_input_lies_within_the_table_that_it_indexes():
    text = "(int64[N] i) => (int64[N] y, float[1,N] z) { y = Abs(i)  r = Unsqueeze(i, axes)  z = Gather(table, r) }"
    proved = range_at_output(text, table=np.zeros(50, np.float32), axes=[0])
    assert (proved.low, proved.high) == (0, 50)


@pytest.mark.parametrize(
    "use",
    [
        "part = Slice(i, zero, one)  z = Gather(table, part)",
        "narrow = Cast<to=6>(i)  z = Gather(table, narrow)",
        "z = If(c) <then_branch = t () => (float[N] a) { a = Gather(table, i) },"
        " else_branch = e () => (float[N] b) { b = Cast<to=1>(i) }>",
    ],
)
def test_a_use_that_may_miss_an_element_proves_nothing(use):
    text = f"(int64[N] i, bool c) => (int64[N] y, float[M] z) {{ y = Identity(i)  {use} }}"
    assert range_at_output(text, table=np.zeros(50, np.float32), zero=[0], one=[1]).high > 2**62


def test_a_normalization_makes_no_nan():
    body = "s = Pow(x, two)  v = ReduceMean(s)  e = Add(v, epsilon)  r = Sqrt(e)  y = Div(x, r)"
    text = f"(float[batch] x) => (float[batch] y) {{ {body} }}"
    assert range_at_output(text, two=2.0, epsilon=1e-5).is_finite
    assert range_at_output(text, two=2.0, epsilon=0.0).may_be_nan


def test_a_long_chain_is_followed_to_its_start():
    steps = " ".join(f"t{index + 1} = Neg(t{index})" for index in range(3000))
    proved = range_at_output(f"(float[2] x) => (float[2] t3000) {{ t0 = Relu(x)  {steps} }}")
    assert (proved.low, proved.high) == (0, math.inf)
