"""Unroll the steps of an LSTM, GRU or RNN.

The parsers of TensorRT 5.1 and 6.0 lack these layers. Later ones write them as loops, and the builder fails on some
loops, above all inside an If. `repair` unrolls a sequence of static length, up to 256 steps over both directions, with
constant weights and the default activations. The engine has about fifteen layers for each step, and is slower than a
recurrent layer would be.
"""

from onnxfix.engine import Builder, Node, Replacement, require
from onnxfix.idioms.axes import stack, swap_axes
from onnxfix.idioms.recurrence import Direction, directions_of

from ._batch_first import BatchPlace, from_batch_first, locate_batch, require_batch_first_outputs, to_batch_first
from ._legacy import is_legacy

ID = "unroll-recurrent"
OPS = ("GRU", "LSTM", "RNN")
COST = 80


def fix(node: Node, b: Builder) -> Replacement:
    directions = directions_of(node, b)
    if not directions:
        return None
    if is_legacy(b.ctx):
        return _with_implicit_batch(node, b, directions)
    sequence = swap_axes(b, node.input(0), 0, 1)
    hidden_states, last_states = zip(*(direction.run(sequence) for direction in directions), strict=True)
    steps = stack(b, [stack(b, states, 0) for states in zip(*hidden_states, strict=True)], 0)
    return [steps, *(stack(b, states, 0) for states in zip(*last_states, strict=True))]


def _with_implicit_batch(node: Node, b: Builder, directions: list[Direction]) -> Replacement:
    x = node.input(0)
    steps, batch = x.static(0), x.dims[1]
    place = locate_batch(x)
    require(place.size == batch and (batch == 1 or place.axis == 1), "axis 0 of the model's input is not its batch")
    require_batch_first_outputs(node, batch)

    sequence = to_batch_first(b, x, [steps, x.dims[2]])
    runs = [direction.run(sequence) for direction in directions]
    hidden_states, last_states = zip(*runs, strict=True)
    # The parts of each output: Y has one for each step and direction, and Y_h and Y_c one for each direction.
    parts_of_y = [states[time] for time in range(steps) for states in hidden_states]
    parts_of_outputs = [parts_of_y, *zip(*last_states, strict=True)]

    results = []
    for output, parts in zip(node.outputs, parts_of_outputs, strict=False):
        *outer, _, hidden_size = output.dims
        batch_first = b.reshape(b.concat(parts, 1), [batch, *outer, 1, hidden_size])
        batch_axis = 0 if batch == 1 else len(outer)
        results.append(from_batch_first(b, batch_first, BatchPlace(batch, batch_axis), output.dims))
    return results
