"""Find what a TensorRT release will refuse in an ONNX model, rewrite it, and prove the result."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import check, reduce, repair
    from .errors import NotDeployableError, OnnxfixError
    from .hook import post_export
    from .results import Build, Finding, Fix, Reduction, RepairResult, Report, Verification, Workaround

__all__ = [
    "Build",
    "Finding",
    "Fix",
    "NotDeployableError",
    "OnnxfixError",
    "Reduction",
    "RepairResult",
    "Report",
    "Verification",
    "Workaround",
    "check",
    "post_export",
    "reduce",
    "repair",
]

_HOMES = {
    "check": "api",
    "reduce": "api",
    "repair": "api",
    "post_export": "hook",
    "NotDeployableError": "errors",
    "OnnxfixError": "errors",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that `onnxfix --help` does not import onnx.
    if name not in __all__:
        raise AttributeError(f"module 'onnxfix' has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES.get(name, 'results')}", __name__), name)
