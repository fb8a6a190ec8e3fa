"""Whether two sets of outputs agree."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ..results import OutputDifference, Verification

Values = Mapping[str, Any]  # arrays, or what onnxruntime gives for a sequence, a map or an optional

SHARE = 1e-4  # of an output's largest magnitude
HALF_SHARE = 1e-2  # for floats of 16 bits or fewer
FRAMEWORK_SHARE = 1e-3  # another library's kernels, perhaps on a GPU

_MASKED = -1e9  # exporters write this or less for -Inf, and it would widen the tolerance to anything
_BLOCK = 1 << 16  # values compared at a time: they stay in the cache


class _Unlike(Exception):
    """The two differ in a way that no number describes."""


def compare_outputs(
    expected: Values, actual: Values, *, share: float | None = None, shape_only: Collection[str] = ()
) -> Verification:
    """Compare by name. Floats may differ by `share` of the output's largest magnitude; anything else not at all."""
    if set(expected) != set(actual):
        return Verification("failed", f"the outputs are {list(actual)}, not {list(expected)}")
    differences, faults = [], []
    for name, wanted in expected.items():
        try:
            error, tolerance = _distance(wanted, actual[name], share, name in shape_only)
        except _Unlike as unlike:
            faults.append(f"output {name!r} {unlike}")
            continue
        if name not in shape_only:
            differences.append(OutputDifference(name, error, tolerance))
        if error > tolerance:
            faults.append(f"output {name!r} differs by {error:.3g}, where {tolerance:.3g} is allowed")
    if not faults:
        return Verification("verified", differences=tuple(differences))
    others = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
    return Verification("failed", faults[0] + others, differences=tuple(differences))


def severity(error: float, tolerance: float) -> float:
    """How much of its tolerance an error uses up."""
    if tolerance:
        return error / tolerance
    return math.inf if error else 0.0


def ranks_alike(data: np.ndarray, expected: np.ndarray, actual: np.ndarray, axis: int) -> Any:
    """Where two results of TopK pick equal values. None of it counts if an index is repeated or out of range."""
    ordered = np.sort(actual, axis)
    if (np.diff(ordered, axis=axis) == 0).any() or (actual < 0).any() or (actual >= data.shape[axis]).any():
        return False
    return np.take_along_axis(data, expected, axis) == np.take_along_axis(data, actual, axis)


def _distance(expected: Any, actual: Any, share: float | None, shape_only: bool) -> tuple[float, float]:
    """The largest error, and the tolerance that applies to it."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        if expected.keys() != actual.keys():
            raise _Unlike("has other keys")
        expected, actual = np.array(list(expected.values())), np.array([actual[key] for key in expected])
    if isinstance(expected, list) and isinstance(actual, list):
        if len(expected) != len(actual):
            raise _Unlike(f"has {len(actual)} elements, not {len(expected)}")
        parts = (_distance(old, new, share, shape_only) for old, new in zip(expected, actual, strict=True))
        return max(parts, key=lambda part: severity(*part), default=(0.0, 0.0))
    if expected is None and actual is None:
        return 0.0, 0.0
    if any(value is None or isinstance(value, list | dict) for value in (expected, actual)):
        raise _Unlike(f"is a {type(actual).__name__}, not a {type(expected).__name__}")
    expected, actual = np.asarray(expected), np.asarray(actual)
    if expected.shape != actual.shape:
        raise _Unlike(f"has shape {list(actual.shape)}, not {list(expected.shape)}")
    if shape_only:
        return 0.0, 0.0
    if expected.dtype.kind in "OSU" or actual.dtype.kind in "OSU":
        if expected.tolist() != actual.tolist():
            raise _Unlike("holds other text")
        return 0.0, 0.0
    if "float" in expected.dtype.name or expected.dtype.kind == "c":
        default = HALF_SHARE if expected.dtype.itemsize <= 2 else SHARE
        return _float_distance(expected.reshape(-1), actual.reshape(-1), default if share is None else share)
    return _integer_distance(expected, actual), 0.0


def _integer_distance(expected: np.ndarray, actual: np.ndarray) -> float:
    wrong = expected != actual
    if not wrong.any():
        return 0.0
    gap = np.abs(expected[wrong].astype(np.float64) - actual[wrong].astype(np.float64)).max()
    return float(gap) if 0 < gap < math.inf else 1.0  # beyond 2**53, a small gap rounds to none


def _float_distance(expected: np.ndarray, actual: np.ndarray, share: float) -> tuple[float, float]:
    wide = np.complex128 if "c" in (expected.dtype.kind, actual.dtype.kind) else np.float64
    error = scale = 0.0
    for start in range(0, expected.size, _BLOCK):
        with np.errstate(all="ignore"):
            old, new = (values[start : start + _BLOCK].astype(wide) for values in (expected, actual))
            finite = np.isfinite(old) & np.isfinite(new)
            if not finite.all():
                if not np.array_equal(old[~finite], new[~finite], equal_nan=True):
                    raise _Unlike("has NaN or Inf in other places")
                old, new = old[finite], new[finite]
            error = max(error, float(np.abs(old - new).max(initial=0)))
            is_mask_value = (old.real <= _MASKED) & (old == new)
            scale = max(scale, float(np.abs(old[~is_mask_value]).max(initial=0)))
    return error, share * scale
