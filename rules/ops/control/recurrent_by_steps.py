"""Unroll the steps of an LSTM, GRU or RNN, which TensorRT's parser would write as a loop.

The builder fails on some loops, above all inside an If. This takes a sequence of static length, up to 256 steps over
both directions, with constant weights and the default activations. The engine has about fifteen layers for each step,
and is slower than the loop would be. For 5.1 and 6.0, `unroll-recurrent` does the same.
"""

from onnxfix.engine import Builder, Node, Replacement
from onnxfix.idioms.axes import stack, swap_axes
from onnxfix.idioms.recurrence import directions_of

ID = "recurrent-by-steps"
OPS = ("GRU", "LSTM", "RNN")
COST = 80


def fix(node: Node, b: Builder) -> Replacement:
    directions = directions_of(node, b) if b.target.has("explicit-batch") else []
    if not directions:
        return None
    sequence = swap_axes(b, node.input(0), 0, 1)
    hidden_states, last_states = zip(*(direction.run(sequence) for direction in directions), strict=True)
    steps = stack(b, [stack(b, states, 0) for states in zip(*hidden_states, strict=True)], 0)
    return [steps, *(stack(b, states, 0) for states in zip(*last_states, strict=True))]
