"""Rotary position embedding, for the operator of that name and for the attention that has it built in."""

from collections.abc import Sequence

from onnxfix.engine import Builder, Value
from onnxfix.idioms.axes import stack


def rotate(b: Builder, x: Value, angles: Sequence[Value], width: int, *, head_axis: int, interleaved: bool) -> Value:
    """Rotate the first `width` elements of each head of a 4-D tensor, in pairs.

    `angles` are the cosines and the sines, each [batch, tokens, half].
    """
    half = width // 2
    cos, sin = (b.Unsqueeze(b.slice(table, 2, 0, half), [head_axis]) for table in angles)

    def rotated(real: Value, imaginary: Value) -> list[Value]:
        return [real * cos - imaginary * sin, real * sin + imaginary * cos]

    if interleaved:
        pairs = stack(b, rotated(b.slice(x, 3, 0, width, step=2), b.slice(x, 3, 1, width, step=2)), 4)
        parts = [b.reshape(pairs, [*x.dims[:3], width])]
    else:
        parts = rotated(b.slice(x, 3, 0, half), b.slice(x, 3, half, width))
    if width != x.dims[3]:
        parts.append(b.slice(x, 3, width))
    return b.concat(parts, 3)
