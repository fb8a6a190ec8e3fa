import numpy as np
import pytest

from tests.support import assert_left_alone, assert_repaired, feed, random, repair, run

from .nodes import found, graph, repaired

HEADS = "float[N,4,T,6] q, float[N,2,S,6] k, float[N,2,S,6] v"
TOKENS = "float[N,T,12] q, float[N,T,12] k, float[N,T,12] v"


@pytest.mark.parametrize("trt", ["8.2", "rtx"])
@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        (HEADS, "y = Attention(q, k, v)"),
        (HEADS + ", float[T,S] m", "y = Attention<scale=0.1, is_causal=1>(q, k, v, m)"),
        (HEADS + ", bool[N,1,T,S] m", "y = Attention(q, k, v, m)"),
        (TOKENS, "y = Attention<q_num_heads=2, kv_num_heads=2, softcap=1.5>(q, k, v)"),
    ],
)
def test_attention(inputs, body, trt):
    repaired(graph(inputs, body, 23), trt, "attention")


def test_a_dynamic_number_of_heads():
    proto = graph("float[N,H,T,6] q, float[N,2,S,6] k, float[N,2,S,6] v", "y = Attention(q, k, v)", 23)
    assert_repaired(proto, "8.2", "attention", [feed(proto, 3, H=heads) for heads in (2, 6)])


def test_a_cache():
    inputs = HEADS.replace("S", "T") + ", float[N,2,3,6] pk, float[N,2,3,6] pv"
    body = 'y, a, b = Attention<is_causal=1>(q, k, v, "", pk, pv)'
    repaired(graph(inputs, body, 23, "float y, float a, float b"), "10.14", "attention")


def test_a_query_that_sees_nothing_gives_zeros():
    proto = graph(HEADS + ", bool[T,S] m", "y = Attention(q, k, v, m)", 23)
    arrays = feed(proto, 2, m=[[False, False], [True, False]])
    (y,) = run(repair(proto, "8.6")[1], arrays)
    assert not y[:, :, 0].any()
    np.testing.assert_allclose(y[:, :, 1], arrays["v"][:, :, 0].repeat(2, axis=1))


def test_half_precision_has_a_kernel():
    inputs = ", ".join(f"float16[N,2,T,16] {name}" for name in "qkv")
    assert_left_alone(graph(inputs, "y = Attention<is_causal=1>(q, k, v)", 23, "float16 y"), "rtx")
    assert found(graph(HEADS, "y = Attention(q, k, v)", 23), "rtx") == {("attention", "build")}


@pytest.mark.parametrize(
    ("dims", "body", "half"),
    [
        ("N,2,T,8", "RotaryEmbedding(x, c, s, p)", 4),
        ("N,T,16", "RotaryEmbedding<num_heads=2, interleaved=1, rotary_embedding_dim=4>(x, c, s, p)", 2),
        ("N,T,16", "com.microsoft.RotaryEmbedding(x, p, c, s)", 4),
        ("N,2,T,8", "com.microsoft.RotaryEmbedding<interleaved=1>(x, first, c, s)", 4),
    ],
)
def test_rotary_embedding(dims, body, half):
    tables = {"c": random(20, half), "s": random(20, half, seed=1), "first": [2]}
    proto = graph(f"float[{dims}] x, int64[N,T] p", f"y = {body}", 23, **tables)
    repaired(proto, "10.3", "rotary-embedding")
    if "microsoft" in body:
        assert found(proto, "rtx") == {("rotary-embedding", "parse")}
    else:
        assert_left_alone(proto, "rtx")


WEIGHTS = {"w": random(12, 36) / 3, "c": random(36), "s": random(12), "t": random(12, seed=1), "e": random(20, 12)}


@pytest.mark.parametrize(
    "body",
    [
        "y = com.microsoft.Attention<num_heads=2>(q, w, c, m)",
        "y = com.microsoft.Attention<num_heads=3, unidirectional=1>(q, w, c)",
        "y = com.microsoft.MultiHeadAttention<num_heads=2, scale=0.2>(q, k, v, c, m)",
        "y = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>(q, k, v)",
        "x, n = com.microsoft.EmbedLayerNormalization(m, m, e, e, e, s, t, ones)"
        " y = com.microsoft.Attention<num_heads=2>(x, w, c, n)",
        "y = com.microsoft.Gelu(q)",
        "y = com.microsoft.FastGelu(q, s)",
        "y = com.microsoft.BiasGelu(q, s)",
        "y = com.microsoft.QuickGelu(q)",
        "y = com.microsoft.SkipLayerNormalization(q, k, s, t, s)",
        'x, "", "", z = com.microsoft.SkipSimplifiedLayerNormalization(q, k, s) y = Add(x, z)',
        "y = com.microsoft.FusedMatMul<transB=1, alpha=0.5>(q, k)",
        "y = com.microsoft.FusedMatMul<transA=1, transBatchA=1, transBatchB=1>(q, k)",
        'x = Flatten<axis=2>(q) y = com.microsoft.FusedGemm<activation="LeakyRelu", activation_alpha=0.3>(x, w, c)',
    ],
)
def test_fused_transformer_operators(body):
    inputs = TOKENS + ", int32[N,T] m"
    proto = graph(inputs, f"ones = Min(m, one) {body}", one=np.int32(1), **WEIGHTS)
    given = [feed(proto, size, m=np.tri(size, dtype=np.int32)) for size in (2, 5)]
    assert_repaired(proto, "8.2", feeds=given)


def test_a_row_of_padding_stays_finite_in_fp16():
    body = "y = com.microsoft.Attention<num_heads=2, mask_filter_value=-3.4e38>(q, w, c, m)"
    weights = {name: WEIGHTS[name].astype(np.float16) for name in "wc"}
    proto = graph("float16[N,4,12] q, int32[N,4] m", body, outputs="float16 y", **weights)
    assert_repaired(proto, "8.6", "fused-attention", [feed(proto, 2, m=[[0, 0, 0, 0], [1, 1, 0, 0]])])


def test_fused_convolution():
    body = 'y = com.microsoft.FusedConv<activation="Clip", activation_params=[0.0, 0.5], pads=[1,1,1,1]>(x, w, c, x)'
    repaired(graph("float[N,2,H,W] x", body, w=random(2, 2, 3, 3), c=random(2)), "7.2", "fused-operators")


def test_a_shared_name():
    proto = graph(TOKENS, "y = com.microsoft.Attention<num_heads=2>(q, w, c)", **WEIGHTS)
    assert ("fused-attention", "parse") in found(proto, "rtx")
    repaired(proto, "rtx", "fused-attention")
    assert_left_alone(graph(TOKENS, "y = com.microsoft.Gelu(q)"), "10.3")
