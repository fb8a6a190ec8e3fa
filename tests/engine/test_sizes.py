import pytest

from tests.support import assert_repaired, feed, model


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("trt", ["7.1", "8.2"])
def test_a_size_that_no_tensor_at_hand_has_is_computed(opset, trt):
    """The Slice gives min(3, T) rows, and only their number reaches the float arithmetic that 7.1 and 8.2 refuse."""
    text = """(float[T] x, float[1] v) => (float[M] y) {
        head = Slice(x, zero, three) s = Shape(head) f = Cast<to=1>(s) m = Mul(f, two) i = Cast<to=7>(m)
        y = Expand(v, i) }"""
    proto = model(text, opset, zero=[0], three=[3], two=2.0)
    assert_repaired(proto, trt, feeds=[feed(proto, size) for size in (1, 2, 3, 4, 9)])
