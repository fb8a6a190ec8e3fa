"""The inputs that verification makes up, and those that it is given."""

import numpy as np
import onnx
import pytest

from onnxfix.errors import OnnxfixError
from onnxfix.verify import compare_with_framework, reference_run, verify

PAIR = (
    "(float[N, 2] a, int64[N, 2] b) => (float[N, 2] y, float[N, 2] z)",
    "c = Cast <to = 1> (b) y = Add(a, c) z = Neg(a)",
)
A, B = np.array([[0.5, 1.5]]), np.array([[1, 2]], np.int32)


def sizes_of(path):
    result = verify(path, path)
    assert result.ok, result.message
    runs = [tuple(run.values()) for run in result.runs]
    assert len(set(runs)) > 1
    return runs


def with_weight(*shape):
    values = np.random.default_rng(0).standard_normal(shape, np.float32)
    return lambda model: model.graph.initializer.append(onnx.numpy_helper.from_array(values, "w"))


def with_dims(*dims):
    def edit(model):
        for info, dim in zip(model.graph.input, dims, strict=True):
            setattr(info.type.tensor_type.shape.dim[0], "dim_param" if isinstance(dim, str) else "dim_value", dim)

    return edit


def test_image_sides_that_must_be_multiples_of_32(saved):
    body = "d = SpaceToDepth <blocksize = 32> (x) y = DepthToSpace <blocksize = 32> (d)"
    assert len(sizes_of(saved("(float[N, 1, H, W] x) => (float[N, 1, H, W] y)", body))) == 3


def test_channels_come_from_the_first_layer(saved):
    path = saved("(float[?, ?, ?, ?] x) => (float[?, ?, ?, ?] y)", "y = Conv(x, w)", edit=with_weight(2, 13, 3, 3))
    assert {shapes[0][1] for shapes in sizes_of(path)} == {13}


def test_a_length_that_must_match_a_weight(saved):
    path = saved("(float[N, L] x) => (float[N, L] y)", "y = Concat <axis = 0> (x, w)", edit=with_weight(1, 77))
    assert {shapes[0][1] for shapes in sizes_of(path)} == {77}


@pytest.mark.parametrize("dims", [(-1, -1), ("?", ""), ("n", "n"), ("left", "right")])
def test_dimensions_that_must_be_equal(saved, dims):
    sizes_of(saved("(float[1] a, float[1] b) => (float y)", "y = MatMul(a, b)", edit=with_dims(*dims)))


def test_a_dimension_given_as_an_expression(saved):
    signature = "(float[1] a, float[1] b) => (float y) <float[1] one = {1}>"
    path = saved(signature, "c = Concat <axis = 0> (b, b, one) y = MatMul(a, c)", edit=with_dims("2*n + 1", "n"))
    assert all(a[0] == 2 * b[0] + 1 for a, b in sizes_of(path))


def test_a_dynamic_model_that_takes_one_size_says_so(saved):
    path = saved("(float[N, 6] x) => (float[2, 3] y) <int64[2] s = {2, 3}>", "y = Reshape(x, s)")
    result = verify(path, path)
    assert result.ok and "only one of the sizes" in result.message


def test_indices_cover_their_table_and_masks_are_binary(saved):
    signature = "(int64[4, 50] ids, int64[4, 50] attention_mask) => (float[4, 50] y)"
    feed, _ = reference_run(saved(signature, "y = Gather(w, ids)", edit=with_weight(300)))
    assert feed["ids"].min() >= 0 and 200 < feed["ids"].max() < 300
    assert set(feed["attention_mask"].flat) == {0, 1}


@pytest.mark.parametrize(
    ("signature", "body"),
    [
        ("(int32[99] a, int32[99] b) => (int32[99] y)", "y = Div(a, b)"),
        ("(int32[99] a, int32[99] b) => (int32[99] y)", "c = Abs(b) y = Mod(a, c)"),
        ("(float[7, 11] x, int64[2] s) => (float[11, 7] y)", "y = Reshape(x, s)"),
        ("(float[50] x) => (float y)", "l = Log(x) y = ReduceSum <keepdims = 0> (l)"),
        ("(seq(float[2]) s) => (seq(float[2]) y)", "y = SequenceErase(s)"),
        ("(string[3] s) => (string[3] y)", "y = Identity(s)"),
        ("() => (float[1] y)", "y = Constant <value = float[1] {1}> ()"),
    ],
)
def test_inputs_that_need_particular_values(saved, signature, body):
    path = saved(signature, body)
    assert verify(path, path).ok


def test_made_up_inputs_are_seeded(saved):
    path = saved(*PAIR)
    assert np.array_equal(reference_run(path)[0]["a"], reference_run(path)[0]["a"])


def test_huge_inputs_are_not_made_up(saved):
    path = saved("(float[100000, 100000] x) => (float[100000, 100000] y)", "y = Neg(x)")
    assert "more than 1 GiB" in verify(path, path).message


class TrainingTensor:
    """Like a PyTorch tensor that requires gradients."""

    def __init__(self, array, attached=True):
        self.array, self.attached, self.dtype = array, attached, array.dtype

    def detach(self):
        return TrainingTensor(self.array, attached=False)

    def cpu(self):
        return self

    def numpy(self):
        assert not self.attached
        return self.array


def test_every_way_of_giving_inputs(saved, tmp_path):
    path = saved(*PAIR)
    np.savez(tmp_path / "named.npz", b=B, a=A)
    np.savez(tmp_path / "ordered.npz", A, B)
    ways = [
        {"b": B, "a": A},
        (TrainingTensor(A), B.tolist()),
        [(A, B)],
        tmp_path / "named.npz",
        str(tmp_path / "ordered.npz"),
    ]
    for inputs in ways:
        assert reference_run(path, inputs=inputs)[1]["y"].tolist() == [[1.5, 3.5]]


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"a": A, "B": B}, "no input named 'B'"),
        ({"a": A}, r"lack \['b'\]"),
        (A, "1 inputs were given, but the model has 2"),
        ((A.T, B), r"'a' was given with shape \[2, 1\], but takes \['N', 2\]"),
        ((A, A), "'b' takes int64"),
        ("missing.npz", "No such file"),
        (__file__, "not an .npz file"),
    ],
)
def test_wrong_inputs_are_an_error(saved, inputs, cause):
    path = saved(*PAIR)
    with pytest.raises(OnnxfixError, match=cause):
        verify(path, path, inputs=inputs)


def test_against_the_frameworks_outputs(saved):
    path = saved(*PAIR)
    for expected in [(TrainingTensor(A + B), -A), {"z": -A}, {"sum": A + B, "negated": [-A], "loss": None}]:
        assert compare_with_framework(path, (A, B), expected).ok
    result = compare_with_framework(path, (A, B), (A + B, -1.01 * A))
    assert result.status == "failed" and "'z' differs" in result.message
