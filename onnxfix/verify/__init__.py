"""Run two models on the same inputs, and say whether they compute the same."""

from .checks import (
    compare_with_framework,
    newly_invalid,
    reference_run,
    refuses_shapes,
    verify,
    verify_parts,
    with_caveat,
)
from .compare import compare_outputs
from .domain import Domain
from .layers import verify_repair
from .locate import first_difference
from .samples import verify_samples

__all__ = [
    "Domain",
    "compare_outputs",
    "compare_with_framework",
    "first_difference",
    "newly_invalid",
    "reference_run",
    "refuses_shapes",
    "verify",
    "verify_parts",
    "verify_repair",
    "verify_samples",
    "with_caveat",
]
