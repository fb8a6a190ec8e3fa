"""A suggested cut names no tensor that it would hand over anyway."""

import random

import pytest

from onnxfix.engine.cut_choice import _fewest_names
from onnxfix.engine.cutting import nodes_behind
from onnxfix.model.importer import import_model
from tests.support import model


@pytest.mark.parametrize("seed", range(30))
def test_the_names_are_those_that_dropping_one_at_a_time_leaves(seed):
    rng = random.Random(seed)
    nodes = " ".join(f"t{n} = Add(t{rng.randrange(n)}, t{rng.randrange(n)})" for n in range(1, 25))
    graph = import_model(model(f"(float[2] t0) => (float[2] t24) {{ {nodes} }}")).graph
    named = rng.sample([node.output for node in graph.nodes], 8)
    expected, behind = named, nodes_behind(graph, named)
    for value in reversed(named):
        fewer = [other for other in expected if other is not value]
        if nodes_behind(graph, fewer) == behind:
            expected = fewer
    assert _fewest_names(graph, named) == expected
