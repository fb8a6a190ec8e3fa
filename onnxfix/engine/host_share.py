"""How much of a model a cut leaves to the host."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..facts.cost import Sizes, totals_of
from ..model.dims import depends_on_data
from ..model.graph import Graph, Node
from ..results import Totals


@dataclass(frozen=True)
class HostShare:
    host: Totals
    whole: Totals
    grows_with_data: bool  # a layer on the host runs once for each detection, and is counted for one

    @classmethod
    def of(cls, graph: Graph, on_host: Sequence[Node]) -> HostShare:
        sizes, rest = Sizes(graph, {}), Graph([], [], [], list(on_host))
        layers = (node for node in rest.walk() if sizes.multiply_adds(node))
        grows = any(depends_on_data(dim) for node in layers for dim in node.output.dims)
        return cls(totals_of(rest, sizes), totals_of(graph, sizes), grows)

    @property
    def is_most(self) -> bool:
        if self.grows_with_data and 2 * self.host.bytes > self.whole.bytes:
            return True
        return 2 * self.host.multiply_adds > self.whole.multiply_adds

    def __str__(self) -> str:
        nodes = f"{self.host.nodes:,} of {self.whole.nodes:,} nodes"
        if not self.host.multiply_adds:
            return f"{nodes}, and none of the multiply-adds"
        weights = self.host.bytes / max(self.whole.bytes, 1)
        work = self.host.multiply_adds / self.whole.multiply_adds
        more = ", or more, as its sizes depend on the data" if self.grows_with_data else ""
        return f"{nodes}, {weights:.0%} of the weights and {work:.0%} of the multiply-adds{more}"
