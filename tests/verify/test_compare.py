import numpy as np
import pytest

from onnxfix.verify import compare_outputs

NAN, INF = float("nan"), float("inf")


def floats(*values, dtype=np.float32):
    return np.array(values, dtype)


@pytest.mark.parametrize(
    ("expected", "near", "far"),
    [
        (floats(1000, 0), floats(1000, 0.09), floats(1000, 0.11)),
        (floats(1e-9, 0), floats(1e-9, 9e-14), floats(1e-9, 2e-13)),
        (floats(0, 0), floats(0, -0.0), floats(0, 1e-30)),
        (floats(1, 0, dtype=np.float16), floats(1, 0.009), floats(1, 0.011)),
        (floats(NAN, 1), floats(NAN, 1), floats(0, 1)),
        (floats(1, 1), floats(1, 1), floats(1, NAN)),
        (floats(INF, 1), floats(INF, 1), floats(-INF, 1)),
        (floats(INF, 1), floats(INF, 1), floats(INF, 2)),
        (floats(-1e9, 1), floats(-1e9, 1), floats(-1e9, 2)),
        (floats(-1e12, 1), floats(-1.00001e12, 1), floats(-1.01e12, 1)),
        (floats(1), floats(1, dtype=np.float64), floats([1])),
        (np.array([2**62]), np.array([2**62]), np.array([2**62 + 1])),
        (np.array([5], np.int64), np.array([5], np.int32), floats(5.0001)),
        (np.array([True, False]), np.array([1, 0]), np.array([2, 0])),
        (np.array(["a"], object), np.array(["a"]), np.array(["b"], object)),
        ([floats(1), floats(2, 3)], [floats(1), floats(2, 3)], [floats(1), floats(2, 4)]),
        ([floats(1)], [floats(1)], []),
        ([{"cat": 0.5, "dog": 0.25}], [{"dog": 0.25, "cat": 0.5}], [{"cat": 0.25, "dog": 0.5}]),
        (None, None, floats(1)),
    ],
)
def test_what_counts_as_the_same(expected, near, far):
    assert compare_outputs({"y": expected}, {"y": near}).status == "verified"
    result = compare_outputs({"y": expected}, {"y": far})
    assert result.status == "failed" and "'y'" in result.message


def test_figures_and_a_share_of_ones_own():
    (difference,) = compare_outputs({"y": floats(8, 0)}, {"y": floats(8, 1)}, share=0.25).differences
    assert (difference.output, difference.error, difference.tolerance) == ("y", 1, 2)


def test_a_difference_at_the_end_of_a_long_output():
    expected = np.ones(3 << 19, np.float32)
    assert not compare_outputs({"y": expected}, {"y": np.append(expected[1:], 2)}).ok


def test_a_missing_output():
    assert not compare_outputs({"y": floats(1), "z": floats(1)}, {"y": floats(1)}).ok
