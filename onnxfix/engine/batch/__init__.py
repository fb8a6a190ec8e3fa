"""Give a model that was exported for one sample a dynamic batch."""

from .model import Batch, give_batch

__all__ = ["Batch", "give_batch"]
