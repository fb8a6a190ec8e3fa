"""Compute sizes anew from the dimensions that they stand for.

Exporters wrap sizes in operators that old releases lack, such as the Equal and Where around every `expand()`, or a Mod
for `h % 8`. Where each entry of the result is known as a formula of the dynamic dimensions, `repair` writes that
formula with Shape, Gather, Concat and integer arithmetic, and the whole chain goes.
"""

from onnxfix.engine import Builder, Node, Replacement, Value
from onnxfix.model.dims import Sym
from onnxfix.model.dtypes import INT32, INT64

ID = "rebuild-sizes"
COST = 9

_OWN_OPERATORS = ("Concat", "Gather", "Shape")  # refused there, they would be refused in the formula too


def rebuilt(b: Builder, value: Value) -> Value | None:
    if value.items is None or value.rank > 1 or value.dtype not in (INT32, INT64):
        return None
    sizes = [entry for entry in value.entries() if isinstance(entry, int | Sym)]
    if len(sizes) < value.size:
        return None
    vector = b.sizes(sizes)
    return b.cast(vector if value.rank else b.Gather(vector, 0, axis=0), value.dtype)


def fix(node: Node, b: Builder) -> Replacement:
    return None if len(node.outputs) > 1 or node.op in _OWN_OPERATORS else rebuilt(b, node.output)
