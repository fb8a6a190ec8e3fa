"""Build an engine with trtexec (here or over ssh), the `tensorrt` module or TensorRT-RTX.

Each function imports what it needs, so that `onnxfix check` pays for none of it.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from .. import targets
from ..errors import OnnxfixError
from ..model import precision_record

if TYPE_CHECKING:
    import numpy as np
    import onnx

    from ..results import Build
    from ..settings import Settings
    from ..targets import Target
    from .base import Builder

__all__ = [
    "NONE_FOUND",
    "build",
    "engine_inputs",
    "find_builder",
    "installed_release",
    "is_target",
    "outdated_rtx_note",
    "plugins_lacked",
    "sharing_timings",
    "trtexec_line",
    "write_calibration_cache",
]

NONE_FOUND = "no builder was found: name one with --trtexec or --build-on, or install onnxfix[rtx]"


def find_builder(target: Target | None, settings: Settings) -> Builder | None:
    """The builder that `settings` names, else one of the target release, else the first at hand."""
    from . import discover

    return discover.find_builder(target, settings)


def is_target(builder: Builder, target: Target | None) -> bool:
    """Whether the builder's verdict holds for the target."""
    from . import base

    return base.is_target(builder, target)


def installed_release(settings: Settings) -> str | None:
    """The release to take as the target when none is named."""
    from . import discover

    return discover.installed_release(settings)


def outdated_rtx_note() -> str:
    """What to tell a user whose TensorRT-RTX is older than the one that the rules describe. Empty for any other."""
    from . import rtx_version

    return rtx_version.outdated_note()


def plugins_lacked(builder: Builder, target: Target) -> frozenset[str]:
    """Those that the target ships, and the builder's release does not."""
    try:
        release = targets.target(builder.release)
    except OnnxfixError:  # a release that is not known may have any
        return frozenset()
    return target.plugins - release.plugins if release.has("plugin-fallback") else target.plugins


def build(model: Path, builder: Builder, target: Target | None, settings: Settings, *, runs: bool = True) -> Build:
    """Build an engine, and if it `runs`, compare its outputs. Only a bad call raises, with `OnnxfixError`."""
    from . import driver

    return driver.build(Path(model), builder, target, settings, runs)


def engine_inputs(model: Path, build: Build, settings: Settings) -> dict[str, np.ndarray]:
    """The arrays on which that build's engine was compared."""
    from . import driver

    return driver.engine_inputs(model, build, settings)


def sharing_timings(builder: Builder) -> Builder:
    """The builder, made to time each kernel only once for all its builds, where it can."""
    from .trtexec import Trtexec

    if isinstance(builder, Trtexec) and builder.takes_timing_cache:
        return replace(builder, timings=bytearray())
    return builder


def trtexec_line(model: Path, target: Target, settings: Settings) -> str:
    """The shell command that builds the model with the target release."""
    from . import driver

    return driver.trtexec_line(Path(model), target, settings)


def write_calibration_cache(model: onnx.ModelProto, output: Path, target: Target, settings: Settings) -> Path | None:
    """Write the cache that `trtexec_line` names for the model at `output`, if it needs one."""
    if not precision_record.int8_scales(model):
        return None
    from . import driver

    return driver.write_calibration_cache(model, output, target, settings)
