"""Rewrite onnxruntime's CausalConvWithState as Concat, Conv and Slice.

onnxruntime-genai writes this `com.microsoft` operator into models with short convolutions, such as LFM2. TensorRT
prints `Plugin not found`. The fix covers one spatial axis, with the channels first and a single state.
"""

from onnxfix.engine import Builder, Node, Replacement, require

ID = "causal-convolution"
OPS = ("com.microsoft::CausalConvWithState",)

# The values of the plain form. Any other attribute but the activation and the dilation must be 0.
_PLAIN = {"ndim": 1, "state_channels_last": -1}


def fix(node: Node, b: Builder) -> Replacement:
    for name, content in node.attrs.items():
        require(name in ("activation", "dilation") or content == _PLAIN.get(name, 0), f"its {name} is {content}")
    activation = node.attr("activation", "none")
    require(activation in ("none", "silu", "swish"), f"its activation is {activation}")
    x, kernel, bias, past = node.input(0), node.input(1), node.optional(2), node.optional(3)
    dilation, taps = node.attr("dilation", 1), kernel.static(2)
    remembered = (taps - 1) * dilation
    require(remembered > 0, "its state is empty")
    history = b.Concat(past, x, axis=2) if past else b.Pad(x, [0, 0, remembered, 0, 0, 0])
    y = b.Conv(
        history, *filter(None, (kernel, bias)), group=kernel.static(0), dilations=[dilation], kernel_shape=[taps]
    )
    state = b.slice(history, 2, -remembered)
    return [y if activation == "none" else y * b.Sigmoid(y), state]
