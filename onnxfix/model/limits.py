"""How much onnxfix takes on. `docs/limits.md` says how these compare with real models."""

MAX_NODES = 500_000  # subgraphs and functions included
MAX_SUBGRAPH_DEPTH = 30  # protobuf itself gives up a few levels further down
MAX_FOLDED_BYTES = 256 << 20  # of one folded constant
MAX_FILE_BYTES = (1 << 31) - (1 << 20)  # protobuf's 2 GB, less a margin for the readers that stop just short of it

TOO_MANY_NODES = f"it has more than {MAX_NODES:,} nodes, the most that onnxfix takes. Export it in parts"
TOO_DEEP = (
    f"its If, Loop or Scan bodies nest more than {MAX_SUBGRAPH_DEPTH} deep, the most that onnxfix takes. "
    "Export it with less nested control flow"
)


class Unusable(Exception):
    """Why a model is refused, then the next step. `load` puts the model's name in front."""
