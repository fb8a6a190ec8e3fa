"""What onnxruntime-genai and the optimizer for diffusion models write."""

import onnx
import pytest
from onnxruntime.capi._pybind_state import get_all_opkernel_def

from tests.support import assert_declined, assert_left_alone, assert_same_outputs, feed, model, random, repair

from .nodes import graph, repaired

WITH_CPU_KERNEL = {kernel.op_name for kernel in get_all_opkernel_def() if kernel.domain == "com.microsoft"}
WEIGHTS = {
    **{"g": random(4), "h": random(8, seed=1), "c": random(8, seed=2), "w": random(8, 8), "axes": [1, 2]},
    **{"taps": random(8, 1, 3), "cos": random(16, 4), "sin": random(16, 4, seed=1), "kernel": random(6, 3, 2, 4)},
}
TOKENS = "float[N,T,8] x, float[N,T,8] z"
ROTARY = "float[N,T,16] x, int64[3,N,T] p"
ONE, TWO = "float y", "float y, float s"


@pytest.mark.parametrize("trt", ["8.2", "rtx"])
@pytest.mark.parametrize(
    ("inputs", "outputs", "op", "rest"),
    [
        (TOKENS + ", float[N,T,1] e", ONE, "GatedAdd", "(x, z, e)"),
        (TOKENS, ONE, "GatedRMSNorm", "<epsilon=0.5>(x, g, z)"),
        (TOKENS, ONE, "GatedRMSNorm", '<activation="sigmoid">(x, h, z)'),
        (TOKENS, TWO, "LinearAttentionGate", "(x, h, c, z)"),
        ("float[N,8,T] x, float[N,8,2] e", TWO, "CausalConvWithState", '<ndim=1, activation="silu">(x, taps, c, e)'),
        ("float[N,8,T] x", TWO, "CausalConvWithState", "<dilation=2, state_window=0>(x, taps)"),
        (ROTARY, ONE, "MRotaryEmbedding", "<num_heads=2, mrope_section=[1,2,1]>(x, p, cos, sin)"),
        (
            ROTARY.replace("T,16", "2,T,8"),
            ONE,
            "MRotaryEmbedding",
            "<mrope_section=[2,1,1], mrope_layout=1, interleaved=1>(x, p, cos, sin)",
        ),
    ],
)
def test_against_onnxruntime(inputs, outputs, op, rest, trt):
    if op not in WITH_CPU_KERNEL:
        pytest.skip(f"this onnxruntime has no {op}")
    names = outputs.replace("float ", "")
    repaired(graph(inputs, f"{names} = com.microsoft.{op}{rest}", 17, outputs, **WEIGHTS), trt)


IMAGE = "float[N,H,W,8] x"
GROUPS = """first = Transpose<perm=[0,3,1,2]>({0})  n = GroupNormalization<num_groups=2, epsilon=0.5>(first, h, c)
    last = Transpose<perm=[0,2,3,1]>(n)"""


def unpacked(name, source, part):
    return f"""{name}_i = Constant<value_int={part}>()  {name}_4 = Gather<axis=3>({source}, {name}_i)
        {name}_s = Constant<value_ints=[0,0,8]>()  {name} = Reshape({name}_4, {name}_s) """


@pytest.mark.parametrize("trt", ["8.2", "rtx"])
@pytest.mark.parametrize(
    ("inputs", "fused", "plain"),
    [
        (TOKENS, "GemmFastGelu(x, w, c)", 'm = MatMul(x, w)  a = Add(m, c)  y = Gelu<approximate="tanh">(a)'),
        (
            IMAGE,
            "NhwcConv<group=2, strides=[2,1], pads=[1,0,1,1]>(x, kernel)",
            """a = Transpose<perm=[0,3,1,2]>(x)  k = Transpose<perm=[0,3,1,2]>(kernel)
            b = Conv<group=2, strides=[2,1], pads=[1,0,1,1]>(a, k)  y = Transpose<perm=[0,2,3,1]>(b)""",
        ),
        (
            IMAGE,
            "GroupNorm<groups=2, epsilon=0.5, activation=1>(x, h, c)",
            GROUPS.format("x") + " gate = Sigmoid(last)  y = Mul(last, gate)",
        ),
        (
            "float[N,8,H,W] x",
            "GroupNorm<groups=2, activation=0, channels_last=0>(x, h, c)",
            "y = GroupNormalization<num_groups=2>(x, h, c)",
        ),
        (
            IMAGE + ", float[N,8] e",
            "SkipGroupNorm<groups=2, epsilon=0.5, activation=0>(x, h, c, e, h)",
            f"u = Unsqueeze(e, axes)  t = Sum(x, u, h)  {GROUPS.format('t')}  y = Identity(last)",
        ),
        (
            "float[N,T,2,3,4] x",
            "MultiHeadAttention<num_heads=2>(x)",
            "".join(unpacked(name, "x", part) for part, name in enumerate("qkv"))
            + "y = com.microsoft.MultiHeadAttention<num_heads=2>(q, k, v)",
        ),
        (
            "float[N,T,8] x, float[N,S,2,2,4] z",
            "MultiHeadAttention<num_heads=2>(x, z)",
            unpacked("k", "z", 0)
            + unpacked("v", "z", 1)
            + "y = com.microsoft.MultiHeadAttention<num_heads=2>(x, k, v)",
        ),
    ],
)
def test_those_with_no_cpu_kernel_against_their_definition(inputs, fused, plain, trt):
    reference = graph(inputs, plain, 21, **WEIGHTS)
    proto = model(f"({inputs}) => (float y) {{ y = com.microsoft.{fused} }}", 17, **WEIGHTS)
    proto.graph.output[0].CopyFrom(reference.graph.output[0])
    feeds = [feed(proto, 5, N=2), feed(proto, 8, N=1)]
    result, after = repair(proto, trt, feeds)
    assert result.ok, result.remaining
    onnx.checker.check_model(after, full_check=True)
    assert_same_outputs(reference, after, feeds)


def causal(attrs):
    body = f"y, s = com.microsoft.CausalConvWithState<{attrs}>(x, taps)"
    return model(f"(float[1,8,8] x) => (float[1,8,8] y) {{ {body} }}", 17, **WEIGHTS)


@pytest.mark.parametrize("attrs", ["channels_last=1", "state_window=2", 'activation="relu"'])
def test_other_forms_of_the_causal_convolution_are_declined(attrs):
    (error,) = assert_declined(causal(attrs), "10.3")
    assert attrs.split("=")[0] in error.advice


def test_a_plugin_for_the_causal_convolution_is_left_alone():
    assert_left_alone(causal("ndim=1"), "10.3", plugins=["CausalConvWithState"])
