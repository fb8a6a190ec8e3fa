"""A tensor of a type that the release lacks is carried in another type, with the same values.

A fix ends with a `Carried` Cast back to the old type, so the graph stays valid at every step. Each reader of that
Cast is refused in turn and reads its source, until nothing needs the Cast. One that is left over is reported.
"""

from onnxfix.engine import Builder, Node, Value
from onnxfix.model import dtypes


class Carried(Node):
    """A Cast that changes no value."""

    __slots__ = ()


def is_carried(value: Value) -> bool:
    return isinstance(value.producer, Carried)


def carried_as(b: Builder, source: Value, dtype: int) -> Value:
    if source.dtype == dtype:
        return source
    return b.place(Carried("Cast", [source], [b.new_value("Cast")], {"to": dtype}, b.ctx.opset), checked=False)[0]


def source_of(value: Value) -> Value:
    """The tensor that really holds the values."""
    while isinstance(value.producer, Carried):
        value = value.producer.input(0).current
    return value


def bits(dtype: int) -> int:
    return 8 * dtypes.numpy_type(dtype).itemsize
