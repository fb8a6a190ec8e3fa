"""The steps of an LSTM, GRU or RNN, written out."""

import numpy as np

from .. import ops
from ..engine import Builder, Node, Value, require
from .axes import swap_axes

_MOST_STEPS = 256
_W, _R, _B, _SEQUENCE_LENS, _INITIAL_H, _INITIAL_C, _PEEPHOLES = range(1, 8)  # the inputs after X

State = list[Value | None]  # the hidden state, then LSTM's cell; None for zeros


class Direction:
    """One direction of the layer. Its tensors are [batch, features], with the gates side by side."""

    def __init__(self, node: Node, b: Builder, index: int) -> None:
        self.node, self.b, self.index = node, b, index
        self.recurrence = node.input(_R).array[index].T
        self.hidden_size, self.width = self.recurrence.shape
        bias = node.optional(_B)
        biases = bias.array[index].reshape(2, self.width) if bias else np.zeros((2, self.width))
        self.input_bias, self.recurrence_bias = biases

    def _blocks(self, value: Value, first: int, count: int = 1) -> Value:
        """Some of the blocks of `hidden_size` columns, such as gates."""
        return self.b.slice(value, 1, first * self.hidden_size, (first + count) * self.hidden_size)

    def _recurrent_term(self, hidden: Value | None, first: int, count: int) -> Value:
        """What the hidden state adds to some gates, with its bias."""
        b, x = self.b, self.node.input(0)
        columns = slice(first * self.hidden_size, (first + count) * self.hidden_size)
        bias = b.remember((self, "bias", first), lambda: b.const(self.recurrence_bias[None, columns], like=x))
        matrix = b.remember((self, "matrix", first), lambda: b.const(self.recurrence[:, columns]))
        return bias if hidden is None else hidden @ matrix + bias

    def _rnn_step(self, input_term: Value, state: State) -> State:
        (hidden,) = state
        return [self.b.Tanh(input_term + self._recurrent_term(hidden, first=0, count=1))]

    def _lstm_step(self, input_term: Value, state: State) -> State:
        b = self.b
        hidden, cell = state
        total = input_term + self._recurrent_term(hidden, first=0, count=4)
        gates = b.Sigmoid(self._blocks(total, first=0, count=3))
        input_gate, output_gate, forget_gate = (self._blocks(gates, gate) for gate in range(3))
        new_cell = input_gate * b.Tanh(self._blocks(total, 3))
        if cell is not None:
            new_cell = new_cell + forget_gate * cell
        return [output_gate * b.Tanh(new_cell), new_cell]

    def _gru_step(self, input_term: Value, state: State) -> State:
        b = self.b
        (hidden,) = state
        gates = b.Sigmoid(self._blocks(input_term, first=0, count=2) + self._recurrent_term(hidden, first=0, count=2))
        update, reset = self._blocks(gates, 0), self._blocks(gates, 1)
        if self.node.attr("linear_before_reset"):
            recurrent = reset * self._recurrent_term(hidden, first=2, count=1)
        else:
            recurrent = self._recurrent_term(None if hidden is None else reset * hidden, first=2, count=1)
        candidate = b.Tanh(self._blocks(input_term, 2) + recurrent)
        new_hidden = (1.0 - update) * candidate
        if hidden is not None:
            new_hidden = new_hidden + update * hidden
        return [new_hidden]

    def _initial(self, position: int) -> Value | None:
        """This direction's part of initial_h or initial_c."""
        b, given = self.b, self.node.optional(position)
        if given is None:
            return None
        if given.is_constant:
            return b.const(given.array[self.index])
        directions, batch, _ = given.dims
        side_by_side = b.reshape(swap_axes(b, given, 0, 1), [batch, directions * self.hidden_size])
        return self._blocks(side_by_side, self.index)

    def run(self, x: Value) -> tuple[State, State]:
        """The hidden state at each step of x, which is [batch, steps, features], and the last state."""
        b, node = self.b, self.node
        batch, steps = x.dims[0], x.static(1)
        input_terms = x @ node.input(_W).array[self.index].T + self.input_bias[None, None]
        input_terms = b.reshape(input_terms, [batch, steps * self.width])
        step = {"GRU": self._gru_step, "LSTM": self._lstm_step, "RNN": self._rnn_step}[node.op]
        state = [self._initial(_INITIAL_H)]
        if node.op == "LSTM":
            state.append(self._initial(_INITIAL_C))

        is_reversed = self.index == 1 or node.attr("direction") == "reverse"
        hidden_states: State = [None] * steps
        for time in reversed(range(steps)) if is_reversed else range(steps):
            state = step(b.slice(input_terms, 1, time * self.width, (time + 1) * self.width), state)
            hidden_states[time] = state[0]
        return hidden_states, state


def _has_default_cell(node: Node, directions: int) -> bool:
    if "clip" in node.attrs or node.optional(_PEEPHOLES):
        return False
    defaults = ops.DEFAULT_ACTIVATIONS[node.op] * directions
    return node.attrs.get("activations", defaults)[: len(defaults)] == defaults


def directions_of(node: Node, b: Builder) -> list[Direction]:
    """Empty for a node that the rule `recurrent` must first rewrite. Declines where the steps can't be written out."""
    if node.attr("layout") or node.attr("input_forget") or node.optional(_SEQUENCE_LENS):
        return []
    directions = node.input(_W).static(0)
    require(_has_default_cell(node, directions), "it has peepholes, a clip or other activations than the default")
    steps = node.input(0).static(0)
    require(steps > 0, "its sequence is empty")
    require(steps * directions <= _MOST_STEPS, f"it would take over {_MOST_STEPS} steps")
    if steps > 1:
        b.note(f"The {steps} steps are unrolled, which is slower than a recurrent layer.")
    return [Direction(node, b, index) for index in range(directions)]
