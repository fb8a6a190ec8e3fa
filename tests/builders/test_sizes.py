"""The profile and verification keep to the sizes that the graph takes."""

import numpy as np
import pytest

import onnxfix
from onnxfix import targets
from onnxfix.builders.model_inputs import model_inputs
from onnxfix.builders.profile_choice import profiles_to_try
from onnxfix.facts.size_limits import limits_of
from onnxfix.settings import Settings
from tests.cli.support import onnxfix as command
from tests.support import fed_inputs, model, random, repair, run

DECODER = model(
    """(float[batch,2,new,4] key, float[batch,2,past,4] past_key, float[batch,total] attention_mask)
        => (float[batch,2,new,?] scores, float[batch,2,?,4] present) {
        present = Concat<axis=2>(past_key, key)  turned = Transpose<perm=[0,1,3,2]>(present)
        product = MatMul(key, turned)  soft = HardSwish(product)
        mask = Unsqueeze(attention_mask, middle)  scores = Add(soft, mask) }""",
    14,
    middle=[1, 2],
)
SPEECH = model("(float[N,1,L] x) => (float[N,2,?] y) { y = Conv<strides=[128]>(x, w) }", w=random(2, 1, 256))
SKIP = model(
    """(float[N,3,H,W] x) => (float[N,3,H,W] y) {
        small = MaxPool<kernel_shape=[10,10], strides=[10,10]>(x)
        large = Resize(small, , scales)  y = Add(x, large) }""",
    scales=[1.0, 1.0, 10.0, 10.0],
)
TOKENS = model("(int64[N,L] ids) => (float[N,L,4] y) { y = Gather(table, ids) }", table=random(9, 4))
POSITIONS = model(
    """(float[1,L,4] x) => (float[1,L,4] y) {
        s = Shape(x)  n = Gather(s, one)  at = Range(zero, n, one)  p = Gather(table, at)  y = Add(x, p) }""",
    zero=0,
    one=1,
    table=random(20, 4),
)


def first_profile(proto, trt="10.3", **options):
    settings = Settings(inputs={}, **options)
    return next(profiles_to_try(proto, model_inputs(proto), targets.target(trt), settings)).ranges


def assert_runs_at_each_end(proto, ranges):
    for end in range(3):
        assert run(proto, {info.name: np.zeros(ranges[info.name][end]) for info in fed_inputs(proto)})


@pytest.mark.parametrize(("trt", "least"), [("10.3", 0), ("7.0", 32)])
def test_a_cache_starts_empty_where_the_release_has_empty_tensors(trt, least):
    ranges = first_profile(DECODER, trt)
    assert ranges["past_key"][0][2] == least
    assert_runs_at_each_end(DECODER, ranges)


@pytest.mark.parametrize("given", [{}, {"key": (2, 2, 16, 4), "past_key": (2, 2, 500, 4)}])
def test_a_mask_covers_the_cache_and_the_new_tokens(given):
    ranges = first_profile(DECODER, max_shapes=given)
    for key, past, mask in zip(*ranges.values(), strict=True):
        assert mask[1] == past[2] + key[2]
    assert all(ranges[name][2] == shape for name, shape in given.items())


def test_a_decoder_is_verified_with_an_empty_cache_too():
    result, _ = repair(DECODER, "8.2", verify=True)
    lengths = {sizes["past_key"][2] for sizes in result.verification.runs}
    assert result.verification.status == "verified" and 0 in lengths and len(lengths) > 1


def test_a_length_is_no_shorter_than_the_kernel():
    assert first_profile(SPEECH)["x"][0][2] == 256
    assert repair(SPEECH, "10.3")[0].cost.shapes == {"x": (1, 1, 256)}
    assert first_profile(SPEECH, max_shapes={"x": (2, 1, 4000)})["x"][::2] == ((1, 1, 256), (2, 1, 4000))


def test_a_length_is_no_longer_than_the_table_of_positions():
    assert first_profile(POSITIONS)["x"][2] == (1, 20, 4)


@pytest.mark.parametrize("given", [{}, {"x": (2, 3, 640, 480)}])
def test_the_strides_divide_the_sides(given):
    assert_runs_at_each_end(SKIP, first_profile(SKIP, max_shapes=given))


def test_a_largest_size_alone_means_every_size_up_to_it():
    assert first_profile(TOKENS, max_shapes={"ids": (32, 512)})["ids"] == ((1, 1), (32, 512), (32, 512))


def test_sizes_that_the_user_gives_are_not_moved():
    assert first_profile(SKIP, opt_shapes={"x": (1, 3, 33, 33)})["x"] == ((1, 3, 33, 33),) * 3
    assert not limits_of(SKIP).takes({"x": (1, 3, 33, 33)})


def test_the_text_shows_the_profile(tmp_path, monkeypatch):
    pytest.importorskip("tensorrt_rtx")
    monkeypatch.chdir(tmp_path)
    onnxfix.repair(TOKENS, "tokens.onnx", trt="rtx", build=False)
    shown = command("build tokens.onnx --trt rtx --max-shape ids=32x512").out
    assert "Profile    ids: 1x1 to 32x512, tuned for 32x512" in shown


@pytest.mark.parametrize("nodes", ["{y}", "y = If(c) <then_branch = t () => (float[?,2,?] a) {{ {a} }}, {other}>"])
def test_a_state_without_names_follows_the_batch_also_inside_a_branch(nodes):
    step = "h = Conv(x, w)  s = Transpose<perm=[1,0,2]>(state)  @ = Add(h, s)"
    other = "else_branch = e () => (float[?,2,?] b) { b = Transpose<perm=[1,0,2]>(state) }"
    body = nodes.format(y=step.replace("@", "y"), a=step.replace("@", "a"), other=other)
    proto = model(f"(float[?,1,?] x, float[2,?,1] state, bool c) => (float[?,2,?] y) {{ {body} }}", w=random(2, 1, 256))
    ranges = first_profile(proto)
    assert ranges == {"x": ((1, 1, 256), (1, 1, 256), (4, 1, 256)), "state": ((2, 1, 1), (2, 1, 1), (2, 4, 1))}
