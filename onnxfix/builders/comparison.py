"""Run a built engine, and compare its outputs with onnxruntime's."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import onnx

from ..errors import OnnxfixError
from ..model.stated import Stated
from ..results import Verification
from ..settings import Settings
from ..verify import compare_outputs, reference_run
from .base import NotCompared, NotRun, Profile, Session, Shape, Unreachable, format_shape
from .model_inputs import ModelInput
from .profile import describe, size_of

Arrays = dict[str, np.ndarray]

# Of each output's magnitude. An FP32 engine may multiply in TF32, which has FP16's ten bits.
_SHARE = {"fp32": 0.01, "fp16": 0.05, "int8": 0.05}


def check_given_inputs(model: onnx.ModelProto, inputs: Sequence[ModelInput], profile: Profile, feed: Arrays) -> None:
    """Raise before the build, which can take an hour, if the engine could not be compared on the user's arrays."""
    sizes = _sizes(inputs, profile, feed)
    if name := _outside(profile, sizes):
        raise OnnxfixError(
            f"The given input {name!r} is {format_shape(sizes[name])}, but the engine is to take "
            f"{describe(profile, [name])}. Widen that with --min-shape and --max-shape, or give other inputs."
        )
    reference_run(model, inputs=feed)


def compare_engine(
    session: Session, model: onnx.ModelProto, inputs: Sequence[ModelInput], profile: Profile, settings: Settings
) -> tuple[Verification, str]:
    """Return the comparison, and the log of the run."""
    try:
        return _compare(session, model, inputs, profile, settings)
    except NotCompared as reason:
        return Verification("not verified", f"the engine's outputs were not compared: {reason}"), reason.log
    except NotRun as reason:
        cause, log = str(reason), reason.log
    except Unreachable as reason:
        cause, log = f"lost the connection: {reason}", ""
    if settings.inputs:
        return Verification("failed", f"the engine did not run on the given inputs: {cause}"), log
    return Verification("not verified", f"the engine did not run: {cause}"), log


def _compare(
    session: Session, model: onnx.ModelProto, inputs: Sequence[ModelInput], profile: Profile, settings: Settings
) -> tuple[Verification, str]:
    feed, expected = reference_for(model, profile, settings)
    sizes = _sizes(inputs, profile, feed)
    if name := _outside(profile, sizes):
        raise NotRun(f"the array for {name!r} lies outside the profile")
    exact = dataclasses.replace(profile, ranges={name: (size, size, size) for name, size in sizes.items()})
    exported, log = session.run(exact, feed, {name: array.dtype for name, array in expected.items()})
    gaps = "; ".join(exported.unreadable.values())
    if not exported.arrays:
        raise NotCompared(gaps or "trtexec exported no outputs", log)
    share, arrays = _SHARE[settings.precision], exported.arrays
    readable = {name: array for name, array in expected.items() if name not in exported.unreadable}
    actual = {name: _like(arrays[name], array, share) for name, array in readable.items() if name in arrays}
    verification = compare_outputs(readable, actual, share=share)
    if verification.ok and gaps:
        verification = dataclasses.replace(verification, status="not verified", message=f"{gaps}. The others agree")
    return dataclasses.replace(verification, runs=({name: array.shape for name, array in feed.items()},)), log


def _sizes(inputs: Sequence[ModelInput], profile: Profile, feed: Arrays) -> dict[str, Shape]:
    return {each.name: size_of(each, feed[each.name]) for each in inputs if each.name in profile.ranges}


def _outside(profile: Profile, sizes: Mapping[str, Shape]) -> str | None:
    """The first input whose size the profile does not cover."""
    for name, size in sizes.items():
        smallest, _, largest = profile.ranges[name]
        if not all(low <= dim <= high for low, dim, high in zip(smallest, size, largest, strict=True)):
            return name
    return None


def reference_for(model: onnx.ModelProto, profile: Profile, settings: Settings) -> tuple[Arrays, Arrays]:
    """The user's arrays, or else seeded ones at the profile's opt sizes, and onnxruntime's outputs for them."""
    if settings.inputs:
        reference = reference_run(model, inputs=settings.inputs)
    else:
        shapes = {name: usual for name, (_, usual, _) in profile.ranges.items()}
        values = {name: shapes.pop(name) for name in profile.shape_tensors}
        reference = reference_run(model, shapes=shapes, values=values, stated=Stated.of(model, settings))
    if reference is None:
        raise NotCompared("onnxruntime gives no repeatable outputs for the model at these sizes")
    return reference


def _like(exported: np.ndarray, expected: np.ndarray, share: float) -> np.ndarray:
    """The exported values in the expected type and rank: text has no types, and old releases give a scalar an axis."""
    if expected.ndim == 0 and exported.size == 1:
        exported = exported.reshape(())
    with np.errstate(all="ignore"):
        typed = exported.astype(expected.dtype)
    if expected.dtype.kind not in "iub" or typed.shape != expected.shape:
        return typed
    # Rounding tips a near tie, so in a mask of ArgMax's classes a few pixels always differ.
    few_differ = np.count_nonzero(typed != expected) <= share * expected.size
    return expected if few_differ else typed
