"""What can be proved about each tensor before run time: its type, its shape and perhaps its contents."""

from .inference import count_users, infer_graph, infer_node

__all__ = ["count_users", "infer_graph", "infer_node"]
