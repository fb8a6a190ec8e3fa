"""trtexec's flags and banner, release by release. A flag that it does not know is fatal."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..errors import OnnxfixError
from ..logs.release import banner_release
from .base import WORKSPACE_MIB, Profile, format_shape
from .engine_types import EngineTypes, Version

NEWEST: Version = (11, 0)  # TensorRT-RTX's own command takes these flags too
FIRST_TO_RUN_GIVEN_INPUTS: Version = (7, 0)  # 6.0 accepts --loadInputs and --exportOutput, and ignores them
TIMING_CACHE = "--timingCacheFile"  # from 8.0. It is passed only where the help text lists it

_MIN, _OPT, _MAX = range(3)  # the bounds of a range, in order

# Before 8.0 the banner has no version, so the newest option in the help text tells it.
_FIRST_TO_LIST = {
    "--tacticSources": "7.2",
    "--noTF32": "7.1",
    "--loadInputs=spec": "7.0",
    "--explicitBatch": "6.0",
    "--deploy=": "5.1",
}


def release_from_help(text: str) -> str | None:
    """The release that printed this for `--help`: "" if it can't be told, None if it is not trtexec."""
    if not re.search(r"&&&& RUNNING TensorRT\S*\.trtexec", text):
        return None
    if release := banner_release(text):
        return release
    return next((release for flag, release in _FIRST_TO_LIST.items() if flag in text), "")


def build_flags(
    version: Version, model: str, engine: str, profile: Profile, types: EngineTypes, cache: str | None
) -> list[str]:
    """`cache` is the path of the calibration cache, where `types` has one."""
    flags = [f"--onnx={model}", f"--saveEngine={engine}", *_batch_flags(version)]
    if version < (8, 4):
        flags.append(f"--workspace={WORKSPACE_MIB}")
    flags += [f"--{switch}" for switch in types.switches(version)]
    if cache:
        flags.append(f"--calib={cache}")
    if layers := ",".join(f"{name}:fp32" for name in types.pins(version)):
        # A layer's precision says how it computes. Its output could still be stored in FP16.
        flags += ["--precisionConstraints=obey", f"--layerPrecisions={layers}", f"--layerOutputTypes={layers}"]
    if version < (7, 0):
        if profile.largest_batch > 1:
            flag = "--batch" if version < (6, 0) else "--maxBatch"
            flags.append(f"{flag}={profile.largest_batch}")
    elif profile.ranges:
        flags.append(_shapes("minShapes", version, profile, _MIN))
        flags.append(_shapes("optShapes", version, profile, _OPT))
        flags.append(_shapes("maxShapes", version, profile, _MAX))
    return flags


def build_only_flags(version: Version) -> list[str]:
    if version < (6, 0):
        return ["--iterations=1", "--avgRuns=1"]  # 5.1 always runs the engine
    return ["--buildOnly" if version < (8, 6) else "--skipInference"]


def run_flags(version: Version, engine: str, profile: Profile, inputs: Mapping[str, str], output: str) -> list[str]:
    """Run the engine once at the profile's opt sizes, on the files in `inputs`."""
    flags = [f"--loadEngine={engine}", *_batch_flags(version), f"--exportOutput={output}"]
    if inputs:
        flags.append(_pairs("loadInputs", version, inputs))
    if profile.ranges:
        flags.append(_shapes("shapes", version, profile, _OPT))
    return [*flags, "--iterations=1", "--warmUp=0", "--duration=0"]


def _batch_flags(version: Version) -> list[str]:
    """6.0 knows the flag too, but the parser that it ships with wants an implicit batch."""
    return ["--explicitBatch"] if version[0] == 7 else []


def _shapes(flag: str, version: Version, profile: Profile, bound: int) -> str:
    return _pairs(flag, version, {name: format_shape(bounds[bound]) for name, bounds in profile.ranges.items()})


def _pairs(flag: str, version: Version, values: Mapping[str, str]) -> str:
    """`--flag=NAME:VALUE,...`, where a name may hold a colon.

    7.0 splits at the first colon unless the name is in quotes. Later releases split at the last, and must get
    no quotes: up to 8.2, --loadInputs keeps them as part of the name and then feeds random numbers.
    """
    for name in values:
        if "," in name or "'" in name:
            raise OnnxfixError(f"trtexec cannot take the input name {name!r}. Export it without commas and quotes.")
    quote = "'" if version == (7, 0) else ""
    return f"--{flag}=" + ",".join(
        f"{quote}{name}{quote}:{value}" if ":" in name else f"{name}:{value}" for name, value in values.items()
    )
