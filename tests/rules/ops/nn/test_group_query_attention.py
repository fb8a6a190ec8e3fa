import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

from onnxfix.facts.size_limits import limits_of
from tests.support import (
    assert_declined,
    assert_left_alone,
    assert_repaired,
    assert_same_outputs,
    feed,
    model,
    ops,
    random,
    repair,
    run,
)

# Older releases give the padding of a prompt no defined result, and lack some attributes.
needs_todays_kernel = pytest.mark.skipif(
    tuple(map(int, onnxruntime.__version__.split(".")[:2])) < (1, 32), reason="takes onnxruntime 1.32"
)

RULE = "group-query-attention"
SEPARATE = ("float[B,S,64] q, float[B,K,32] k, float[B,K,32] v", "q, k, v")
PACKED = ("float[B,S,128] q", 'q, "", ""')
CACHE = "float[B,2,P,16] past_key, float[B,2,P,16] past_value"
OUTPUTS = "float[B,S,64] y, float[B,2,C,16] key, float[B,2,C,16] value"
GIVEN_LENGTHS = ("int32[B] last, int32 total", "")
# As onnxruntime-genai writes it.
MASK_LENGTHS = (
    "int64[B,T] mask",
    """<int64[1] ones = {1}, int64 one = {1}> {
    sums = ReduceSum<keepdims=0>(mask, ones)  less = Sub(sums, ones)  last = Cast<to=6>(less)
    shape = Shape(mask)  width = Gather(shape, one)  total = Cast<to=6>(width)""",
)

# Tokens, the length of the cache, the total, and the length of each sample.
CALLS = [
    (5, 0, 5, [5, 5]),  # a first prompt
    (1, 0, 1, [1]),
    (1, 6, 7, [7, 2, 1]),  # one token each
    (3, 4, 7, [7]),  # a second prompt
    (3, 4, 7, [5]),
    (4, 9, 4, [4, 4]),  # and the same with a cache that has room to spare
    (1, 9, 6, [6, 3]),
    (2, 9, 9, [9]),
]
PADDED_PROMPTS = [(5, 0, 5, [5, 3, 1]), (4, 9, 4, [4, 2])]


def attention(attrs="", more="", *, qkv=SEPARATE, lengths=MASK_LENGTHS, inputs="", cache=CACHE, opset=17, **weights):
    declared = ", ".join(filter(None, [qkv[0], cache, lengths[0], inputs]))
    pasts = "past_key, past_value" if cache else '"", ""'
    node = f"com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2{attrs}>"
    body = f"{lengths[1] or '{'} y, key, value = {node}({qkv[1]}, {pasts}, last, total{more}) }}"
    return model(f"({declared}) => ({OUTPUTS}) {body}", opset, **weights)


def call(proto, tokens, cached, total, lengths, **given):
    last = np.array(lengths) - 1
    sizes = {"B": len(lengths), "S": tokens, "K": tokens, "P": cached, "T": total}
    return feed(proto, **sizes | given, last=last, total=total, mask=np.arange(total) <= last[:, None])


def calls(proto, listed=CALLS, **given):
    return [call(proto, *each, **given) for each in listed]


def tables(half):
    return {"cos": random(20, half), "sin": random(20, half, seed=1)}


FORMS = {
    "plain": attention(),
    "packed and rotary": attention(", do_rotary=1, scale=0.3", ", cos, sin", qkv=PACKED, **tables(8)),
    "interleaved": attention(", do_rotary=1, rotary_interleaved=1", ", cos, sin", **tables(8)),
    "window": attention(", local_window_size=2"),
    "capped window": attention(", local_window_size=2, softcap=1.5"),
    "bidirectional": attention(", causal=0"),
    "smooth": attention(", smooth_softmax=1"),
    "sinks": attention(", local_window_size=3", ', "", "", "", "", sinks', sinks=random(4)),
    "bias": attention(", softcap=2.0", ', "", "", "", bias', inputs="float[1,4,S,T] bias"),
}


@needs_todays_kernel
@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_call(form):
    assert_repaired(FORMS[form], "8.6", RULE, calls(FORMS[form], CALLS + PADDED_PROMPTS))


@pytest.mark.parametrize("trt", ["8.2", "10.3", "rtx"])
def test_what_genai_writes(trt):
    proto = FORMS["packed and rotary"]
    assert_repaired(proto, trt, RULE, calls(proto, CALLS[2:3] if trt == "rtx" else CALLS))


@needs_todays_kernel
@pytest.mark.parametrize("form", FORMS)
def test_random_calls(form):
    rng, proto = np.random.default_rng(0), FORMS[form]
    listed = []
    for _ in range(40):
        tokens, earlier, room = int(rng.integers(1, 5)), int(rng.integers(0, 3)) ** 3, int(rng.integers(-3, 3))
        total, batch = earlier + tokens, 1 if tokens > 1 and earlier else int(rng.integers(1, 4))
        lengths = rng.integers(tokens if earlier else 1, total + 1, batch)
        listed.append((tokens, earlier if room < 0 else total + room, total, lengths))
    assert_same_outputs(proto, repair(proto, "10.3")[1], calls(proto, listed))


@needs_todays_kernel
@pytest.mark.parametrize("trt", ["8.6", "rtx"])
def test_half_precision(trt):
    halves = (PACKED[0].replace("float", "float16"), PACKED[1])
    proto = attention(", local_window_size=2", qkv=halves, cache=CACHE.replace("float", "float16"))
    for output in proto.graph.output:
        output.type.tensor_type.elem_type = TensorProto.FLOAT16
    assert_repaired(proto, trt, RULE, calls(proto, CALLS[2:3] if trt == "rtx" else CALLS + PADDED_PROMPTS))


def sliding(window, **how):
    return attention(
        f", sliding_window_cache=1, local_window_size={window}, do_rotary=1", ", cos, sin", **how, **tables(8)
    )


@needs_todays_kernel
@pytest.mark.parametrize("window", [1, 2, 5])
def test_a_sliding_cache_over_a_whole_conversation(window):
    """Each model is fed its own cache, of which onnxruntime leaves some rows unwritten."""
    rng, proto = np.random.default_rng(window), sliding(window)
    after = repair(proto, "10.3")[1]
    for capacity in range(window, window + 4):
        total, old_cache, new_cache = 0, {}, {}
        while total < 13:
            tokens = int(rng.choice([1, 1, 2, 7]))
            total += tokens
            arrays = call(proto, tokens, capacity, total, [total], size=total)
            (old_y, *old), (new_y, *new) = run(proto, arrays | old_cache), run(after, arrays | new_cache)
            np.testing.assert_allclose(new_y, old_y, rtol=1e-4, atol=1e-5)
            is_held = new[0].any(-1)
            assert is_held[0, 0].sum() >= min(total, window)
            np.testing.assert_allclose(new[0][is_held], old[0][is_held], rtol=1e-4, atol=1e-5)
            old_cache, new_cache = ({"past_key": key, "past_value": value} for key, value in (old, new))


@needs_todays_kernel
@pytest.mark.parametrize("lengths", [MASK_LENGTHS, GIVEN_LENGTHS])
def test_a_sliding_cache_is_verified(lengths):
    proto = attention(", sliding_window_cache=1, local_window_size=3", qkv=PACKED, lengths=lengths)
    result, _ = repair(proto, "10.3", verify=True)
    assert (result.ok, result.verification.status) == (True, "verified"), result.verification.message
    assert len(result.verification.runs) >= 3


def test_a_repaired_model_still_shows_that_a_sliding_cache_holds_a_window():
    limits = limits_of(repair(sliding(6), "10.3")[1])
    assert limits.fitted({"past_key": (1, 2, 0, 16)})["past_key"] == (1, 2, 6, 16)


def test_a_normalization_behind_it_is_repaired_for_fp16():
    """That rewrite is exact only for finite inputs, which the -Inf of the mask must not put in doubt."""
    proto = attention(qkv=PACKED, scale=random(64))
    proto.graph.node.append(helper.make_node("SimplifiedLayerNormalization", ["y", "scale"], ["normalized"]))
    proto.graph.output[0].name = "normalized"
    result, _ = repair(proto, "8.2", precision="fp16", verify=True)
    assert result.verification.status == "verified", result.verification.message


def test_lengths_as_inputs():
    proto = attention(lengths=GIVEN_LENGTHS)
    assert_repaired(proto, "10.3", RULE, calls(proto))


def test_no_cache():
    proto = attention(", do_rotary=1", ", cos, sin", cache="", **tables(8))
    assert_repaired(proto, "8.2", RULE, calls(proto, CALLS[:2]))


@needs_todays_kernel
def test_a_layer_that_reads_the_cache_of_another():
    proto = FORMS["interleaved"]
    assert_same_outputs(proto, repair(proto, "10.3")[1], calls(proto, CALLS[5:], K=0))


def test_given_positions_and_a_partial_rotation():
    wide = "(float[B,S,128] q, float[B,1,P,32] a, float[B,1,P,32] c, int32[B] last, int32 total, int64[B,S] p)"
    node = 'com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1, do_rotary=1>(q, "", "", a, c, last, total'
    proto = model(f"{wide} => (float[B,S,64] y) {{ y, key, value = {node}, cos, sin, p) }}", 17, **tables(8))
    assert_repaired(proto, "10.3", RULE, calls(proto))


def test_what_lies_unused_in_a_cache_is_not_read():
    proto = FORMS["plain"]
    arrays = call(proto, 1, 9, 6, [6, 3])
    for name in ("past_key", "past_value"):
        arrays[name][:, :, 5:] = np.nan
    assert not any(np.isnan(output).any() for output in run(repair(proto, "10.3")[1], arrays))


def test_a_nan_in_the_padding_stays_there():
    proto = FORMS["plain"]
    arrays = call(proto, 4, 0, 4, [4, 2])
    arrays["k"][1, 2:] = arrays["v"][1, 2:] = np.nan
    assert np.isfinite(run(repair(proto, "10.3")[1], arrays)[0]).all()


@needs_todays_kernel
def test_a_bias_that_hides_every_key_gives_zeros():
    proto = attention("", ', "", "", "", bias', inputs="float[1,1,S,T] shown")
    proto.graph.node.insert(0, helper.make_node("Log", ["clipped"], ["bias"]))
    proto.graph.node.insert(0, helper.make_node("Relu", ["shown"], ["clipped"]))
    arrays = call(proto, 2, 3, 5, [5], shown=[[[[0, 0, 0, 0, 1], [0, 1, 0, 1, 1]]]])
    result, after = repair(proto, "10.3", verify=True)
    y = run(after, arrays)[0]
    assert not y[0, 0].any() and y[0, 1].all()
    assert result.verification.status == "verified", result.verification.message


def test_normalized_queries_and_keys():
    """onnxruntime has no CPU kernel for these inputs, so the reference normalizes beforehand."""
    scales = {"gq": random(16), "gk": random(16, seed=1)}
    attrs = ", do_rotary=1, rotary_interleaved=1, qk_norm_epsilon=0.5, k_norm_epsilon=0.25"
    proto = attention(attrs, ', cos, sin, "", "", "", "", "", gq, gk', **tables(8), **scales)
    arrays = call(proto, *CALLS[3])
    normalized = {}
    for name, epsilon in (("q", 0.5), ("k", 0.25)):
        heads = arrays[name].reshape(1, 3, -1, 16)
        heads = heads / np.sqrt((heads**2).mean(-1, keepdims=True) + epsilon) * scales[f"g{name}"]
        normalized[name] = heads.reshape(1, 3, -1)
    expected = run(FORMS["interleaved"], arrays | normalized)
    for old, new in zip(expected, run(repair(proto, "10.3")[1], arrays), strict=True):
        np.testing.assert_allclose(new, old, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("lengths", [MASK_LENGTHS, GIVEN_LENGTHS])
@pytest.mark.parametrize("cache", [CACHE, CACHE.replace("P", "200"), CACHE.replace("16", "D")])
def test_verification_makes_each_kind_of_call(lengths, cache):
    result, _ = repair(attention(qkv=PACKED, lengths=lengths, cache=cache), "10.3", verify=True)
    assert result.verification.status == "verified", result.verification.message
    kinds = {(sizes["q"][0] > 1, sizes["q"][1] > 1) for sizes in result.verification.runs}
    assert [check.status for check in result.verification.fixes if check.rule == RULE] == ["agrees"]
    assert kinds == {(True, False), (True, True), (False, True)}


@pytest.mark.parametrize(
    ("attrs", "more", "reason"),
    [
        (", sliding_window_cache=1, local_window_size=4", ', "", "", "", past_key', "a bias beside"),
        (', k_quant_type="PER_TENSOR"', "", "quantized"),
        ("", ', "", "", "", "", "", "", "", "", "", last', "query_seqlens"),
        (", next_year=1", "", "next_year"),
    ],
)
def test_it_declines(attrs, more, reason):
    (error,) = assert_declined(attention(attrs, more), "10.3")
    assert reason in f"{error.message} {error.advice}"


def test_a_plugin_of_that_name_is_left_alone():
    assert_left_alone(FORMS["plain"], "10.3", plugins=["GroupQueryAttention"])
    assert "GroupQueryAttention" not in ops(repair(FORMS["plain"], "10.3")[1])
