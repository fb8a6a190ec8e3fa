"""Follow sizes through the small tensors that exporters compute shapes with."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

from ..model import dtypes
from ..model.dims import LARGEST_SIZE, Dim, Sym, at_least, exact_divide, maximum, minimum, open_minimum, product
from ..model.graph import Node, Unknown, Value
from .evaluate import MOVERS, one_hot

_MOST_ITEMS = 64
_EXACT_DENOMINATOR = 64
_HOLDS_SIZES = (dtypes.INT32, dtypes.INT64, dtypes.FLOAT, dtypes.DOUBLE)


@dataclass(frozen=True)
class _Ratio:
    """A float that is a size over a whole number. Only rounding it gives a size again."""

    size: Dim
    divisor: int


def _whole(item: Any) -> Dim | None:
    if isinstance(item, float):
        return int(item) if item.is_integer() else None
    return item if isinstance(item, int | Sym) else None


def _on_sizes(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function on whole numbers and sizes, giving None where an item is neither."""

    def apply(*items: Any) -> Any:
        sizes = [_whole(item) for item in items]
        return None if any(size is None for size in sizes) else function(*sizes)

    return apply


def _multiply(a: Any, b: Any) -> Any:
    size, factor = (a, b) if isinstance(a, Sym) else (b, a)
    if isinstance(size, Sym) and isinstance(factor, float) and np.isfinite(factor) and not factor.is_integer():
        ratio = Fraction(factor)
        return _Ratio(size * ratio.numerator, ratio.denominator) if ratio.denominator <= _EXACT_DENOMINATOR else None
    return _on_sizes(lambda x, y: x * y)(a, b)


def _divide_integers(a: Dim, b: Dim) -> Dim | None:
    quotient = exact_divide(a, b)
    # Div rounds toward zero, which is the floor only for what is not negative.
    return a // b if quotient is None and at_least(a, 0) and at_least(b, 0) else quotient


def _divide_floats(a: Dim, b: Dim) -> Any:
    if isinstance(a, int) and isinstance(b, int):
        return a / b if b else None
    if not isinstance(b, int) and not at_least(b, 1):
        return None  # 0 / 0 is NaN
    quotient = exact_divide(a, b)
    return _Ratio(a, b) if quotient is None and isinstance(b, int) and b > 0 and at_least(a, 0) else quotient


def _rounded(item: Any, up: bool = False) -> Any:
    if isinstance(item, _Ratio):
        dividend = item.size + item.divisor - 1 if up else item.size
        return dividend // item.divisor if at_least(item.size, 0) else None
    return _whole(item)


def _equal(a: Dim, b: Dim) -> bool | None:
    if a == b:
        return True
    # Exporters test sizes against -1 to implement expand(). A test against 0 may be meant for empty tensors.
    size, number = (a, b) if isinstance(b, int) else (b, a)
    negative = isinstance(number, int) and number < 0 and isinstance(size, Sym) and at_least(size, 0)
    return False if negative or isinstance(a - b, int) else None


def _greater(a: Dim, b: Dim) -> bool | None:
    return a - b > 0 if isinstance(a - b, int) else None  # type: ignore[operator]


def _modulo(a: Dim, b: Dim) -> Dim | None:
    return a - a // b * b if at_least(a, 0) and at_least(b, 0) else None


def _smallest(*sizes: Dim) -> Dim:
    least = reduce(minimum, sizes)
    dynamic = [size for size in sizes if isinstance(size, Sym)]
    if dynamic and isinstance(least, int) and least > 0:
        return open_minimum(least, dynamic[0])  # TensorRT does not know that the size is large enough
    return least


def _chosen(condition: bool | None, a: Any, b: Any) -> Any:
    if condition is None:
        return a if a == b else None
    return a if condition else b


def _clipped(size: Dim, low: Dim, high: Dim | None = None) -> Dim | None:
    return maximum(size, low) if high is None else _smallest(maximum(size, low), high)


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Add": _on_sizes(lambda a, b: a + b),
    "Sub": _on_sizes(lambda a, b: a - b),
    "Mul": _multiply,
    "Neg": _on_sizes(lambda a: -a),
    "Mod": _on_sizes(_modulo),
    "Min": _on_sizes(_smallest),
    "Max": _on_sizes(lambda *sizes: reduce(maximum, sizes)),
    "Abs": _on_sizes(lambda a: a if at_least(a, 0) else None),
    "Floor": _rounded,
    "Ceil": lambda item: _rounded(item, up=True),
    "Equal": _on_sizes(_equal),
    "Greater": _on_sizes(_greater),
    "Less": _on_sizes(lambda a, b: _greater(b, a)),
    "Where": _chosen,
}
_REDUCING = {
    "ReduceMax": _ELEMENTWISE["Max"],
    "ReduceMin": _ELEMENTWISE["Min"],
    "ReduceProd": _on_sizes(lambda *sizes: product(sizes)),
}


def _items(value: Value) -> np.ndarray:
    if value.size > _MOST_ITEMS:
        raise Unknown(f"{value.name} is too large for a shape")
    if value.is_constant:
        return value.array.astype(object)
    return np.full(value.static_dims, None, object) if value.items is None else value.items


def _array(items: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.empty(len(items), object)
    array[:] = items
    return array.reshape(shape)


def _compute(node: Node) -> Any:
    data = node.input(0)
    if node.op == "Shape":
        return _array(data.dims[node.attr("start", 0) : node.attr("end")], (-1,))
    if node.op == "Size":
        return product(data.dims)
    if node.op in MOVERS:
        rest = node.operands[1:]
        others = [_items(value) if node.op == "Concat" else value.array for value in rest]
        return MOVERS[node.op](node, _items(data), *others)
    if node.op in _REDUCING and node.output.size == 1:
        return _array([_REDUCING[node.op](*_items(data).flat)], node.output.static_dims)
    if node.op == "OneHot":  # how repeat_interleave() places its count
        return one_hot(node, data.array, node.input(1).array, _items(node.input(2)))
    function = _ELEMENTWISE.get(node.op)
    if node.op == "Clip" and node.optional(1):
        function = _on_sizes(_clipped)
    elif node.op == "Div":
        function = _on_sizes(_divide_floats if data.dtype in dtypes.FLOATS else _divide_integers)
    elif node.op == "Cast" and node.output.dtype in _HOLDS_SIZES:
        function = _rounded if node.output.dtype in dtypes.INTEGERS else lambda item: item
    if function is None:
        raise Unknown(f"sizes are not followed through {node.op}")
    return np.frompyfunc(function, len(node.operands), 1)(*map(_items, node.operands))


def _unless_overflowed(item: Any) -> Any:
    """Python's integers grow without end, where those of the model wrap around."""
    return None if isinstance(item, int) and not -LARGEST_SIZE - 1 <= item <= LARGEST_SIZE else item


def propagate(node: Node) -> None:
    """Give the outputs their symbolic contents, and make them constant where no symbol is left."""
    may_give_sizes = node.op in ("Shape", "Size") or (node.op == "Concat" and node.output.dtype == dtypes.INT64)
    if not may_give_sizes and all(value.items is None for value in node.operands):
        return
    with suppress(Unknown, ArithmeticError, IndexError, ValueError):
        if node.output.size > _MOST_ITEMS:
            return
        results = _compute(node)
        for output, result in zip(node.outputs, results if isinstance(results, list) else [results], strict=False):
            computed = result.flat if isinstance(result, np.ndarray) else [result]
            items = _array([_unless_overflowed(item) for item in computed], output.static_dims)
            if all(isinstance(item, int | float) for item in items.flat):
                output.set_array(items.astype(output.numpy_type))
            elif any(item is not None for item in items.flat):
                output.items = items
