"""`--shape x=Nx...` on a model that was exported for one sample."""

import numpy as np
import onnx
import pytest

import onnxfix
from onnxfix import OnnxfixError
from onnxfix.engine.batch import operators
from onnxfix.engine.batch.editor import Place
from tests.random_graphs import compose
from tests.support import model, random, repair, run

WEIGHTS = {
    "flat": [1, 24],
    "any_flat": [1, -1],
    "rows": [4, 6],
    "same": [1, 4, 6],
    "heads": [1, 4, 2, 3],
    "merged": [2, 4, 3],
    "split": [1, 2, 4, 3],
    "wide": [1, 4, 6],
    "zero": [0],
    "one": [1],
    "minus": [-1],
    "first": 0,
    "w": random(6, 6),
    "token": random(1, 1, 6),
}


def of_one_sample(nodes, output="?,?,?"):
    used = {name: content for name, content in WEIGHTS.items() if name in nodes}
    return model(f"(float[1,4,6] x) => (float[{output}] y) {{ {nodes} }}", **used)


def assert_each_sample_agrees(before, after, batch):
    alone = [run(before, {"x": sample[None]}) for sample in batch]
    for wanted, got in zip(zip(*alone, strict=True), run(after, {"x": batch}), strict=True):
        wanted = np.concatenate(wanted)
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4 * np.abs(wanted).max())


APART = {
    "a Reshape with 1 written in": ("y = Reshape(x, flat)", "1,24"),
    "a Reshape with 1 and -1": ("y = Reshape(x, any_flat)", "1,24"),
    "a size that is read": (
        "s = Shape(x)  n = Slice(s, zero, one)  t = Concat<axis = 0>(n, minus)  y = Reshape(x, t)",
        "1,24",
    ),
    "tokens as rows": ("r = Reshape(x, rows)  g = Gemm(r, w)  y = Reshape(g, same)", "1,4,6"),
    "a squeezed batch": ("s = Squeeze(x, zero)  m = MatMul(s, w)  y = Unsqueeze(m, zero)", "1,4,6"),
    "heads in the batch": (
        """h = Reshape(x, heads)  t = Transpose<perm = [0,2,1,3]>(h)  q = Reshape(t, merged)
        k = Transpose<perm = [0,2,1]>(q)  s = MatMul(q, k)  p = Softmax(s)  v = MatMul(p, q)  y = Reshape(v, split)""",
        "1,2,4,3",
    ),
    "a class token": ("y = Concat<axis = 1>(token, x)", "1,5,6"),
    "the batch in the middle": (
        "t = Transpose<perm = [1,0,2]>(x)  s = Softmax<axis = 0>(t)  y = Transpose<perm = [1,0,2]>(s)",
        "1,4,6",
    ),
    "an Expand": ("m = ReduceMax<axes = [1]>(x)  y = Expand(m, wide)", "1,4,6"),
    "a Slice of the whole batch": ("y = Slice(x, zero, one, zero)", "1,4,6"),
}


@pytest.mark.parametrize("trt", ["7.1", "8.5", "rtx"])
@pytest.mark.parametrize("name", APART)
def test_each_sample_gives_what_it_gave_alone(name, trt):
    before = of_one_sample(*APART[name])
    result, after = repair(before, trt, shapes={"x": "Nx4x6"}, verify=trt == "8.5")
    assert result.ok and (trt != "8.5" or result.verification.status == "verified")
    onnx.checker.check_model(after, full_check=True)
    ports = (*after.graph.input, *after.graph.output)
    assert [port.type.tensor_type.shape.dim[0].dim_param for port in ports] == ["N", "N"]
    for size in (1, 3):
        assert_each_sample_agrees(before, after, random(size, 4, 6))
    again, twice = repair(after, trt, shapes={"x": "Nx4x6"})
    assert (again.fixes, twice) == ([], after)


@pytest.mark.parametrize(
    ("nodes", "output", "blamed"),
    [
        ("y = ReduceMean(x)", "1,1,1", "ReduceMean"),
        ("y = Softmax<axis = 0>(x)", "1,4,6", "Softmax"),
        ("y = Concat<axis = 0>(x, x)", "2,4,6", "Concat"),
        ("g = Gather(x, first)  y = Unsqueeze(g, zero)", "1,4,6", "Gather"),
        ("r = Reshape(x, rows)  t = Transpose(r)  y = MatMul(r, t)", "4,4", "MatMul"),
        ("y = Reshape(x, rows)", "4,6", "Reshape"),
        ("n = NonZero(x)  y = Cast<to = 1>(n)", "3,?", "NonZero"),
        ("n = RandomNormal<shape = [1,4,6]>()  y = Add(x, n)", "1,4,6", "RandomNormal"),
    ],
)
def test_a_node_that_would_mix_samples_is_named(nodes, output, blamed, tmp_path):
    with pytest.raises(OnnxfixError, match=f"past {blamed} at node"):
        onnxfix.repair(of_one_sample(nodes, output), tmp_path / "out.onnx", trt="8.5", shapes={"x": "Nx4x6"})
    assert not list(tmp_path.iterdir())


def test_a_batch_that_is_declared_but_written_in_as_1_is_freed():
    before = model("(float[N,4,6] x) => (float[N,24] y) { y = Reshape(x, flat) }", flat=[1, 24])
    _, after = repair(before, "8.2", shapes={"x": "Nx4x6"})
    assert_each_sample_agrees(before, after, random(3, 4, 6))


def test_only_a_size_of_1_can_become_dynamic():
    with pytest.raises(OnnxfixError, match="only a batch of 1"):
        onnxfix.check(of_one_sample("y = Relu(x)"), trt="8.5", shapes={"x": "1xLx6"})


def test_numbers_fix_some_dimensions_and_names_keep_the_others():
    before = model("(float[B,H,W] x) => (float[B,H,W] y) { y = Softmax<axis = 0>(x) }")
    _, after = repair(before, "8.5", shapes={"x": "Nx4xW"})
    assert [dim.dim_param or dim.dim_value for dim in after.graph.input[0].type.tensor_type.shape.dim] == ["N", 4, "W"]
    np.testing.assert_array_equal(run(after, {"x": random(3, 4, 5)}), run(before, {"x": random(3, 4, 5)}))


def test_verification_catches_samples_that_mix(monkeypatch, tmp_path):
    monkeypatch.setitem(operators.FOLLOWERS, "Softmax", lambda node, editor: Place(0))
    before = of_one_sample("s = Softmax<axis = 0>(x)  y = Add(s, x)", "1,4,6")
    result = onnxfix.repair(before, tmp_path / "out.onnx", trt="8.5", shapes={"x": "Nx4x6"}, build=False)
    assert result.verification.status == "failed" and not list(tmp_path.iterdir())


def static_random_graph(seed):
    """A graph that takes one sample of its first feed, and the shape of that sample."""
    proto, feeds = compose(seed)
    shape = feeds[0]["x"].shape[1:]
    for dim, size in zip(proto.graph.input[0].type.tensor_type.shape.dim, (1, *shape), strict=True):
        dim.dim_value = size
    for output in proto.graph.output:
        for dim in output.type.tensor_type.shape.dim:
            dim.Clear()
    return proto, shape


@pytest.mark.parametrize("seed", range(3000, 3060))
def test_a_random_graph_takes_a_batch(seed):
    before, shape = static_random_graph(seed)
    result, after = repair(before, "10.3", shapes={"x": ("N", *shape)})
    assert result.ok
    assert_each_sample_agrees(before, after, random(3, *shape))
