"""Run a built engine, and hold its outputs against onnxruntime's."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
import onnx

from ..results import Verification
from ..verify import compare_outputs, reference_run
from .base import BuildOptions, NotRun, Profile, Session, Unreachable
from .model_inputs import ModelInput
from .profile import size_of

# Of each output's magnitude. An FP32 engine may multiply in TF32, which has FP16's ten bits.
_SHARE = {"fp32": 0.01, "fp16": 0.05}


def compare_engine(
    session: Session, model: onnx.ModelProto, inputs: Sequence[ModelInput], profile: Profile, options: BuildOptions
) -> tuple[Verification, str]:
    """Return the comparison, and the log of the run."""
    try:
        return _compare(session, model, inputs, profile, options)
    except NotRun as reason:
        return Verification("not verified", f"the engine's outputs were not compared: {reason}"), reason.log
    except Unreachable as reason:
        return Verification("not verified", f"lost the connection while running the engine: {reason}"), ""


def _compare(
    session: Session, model: onnx.ModelProto, inputs: Sequence[ModelInput], profile: Profile, options: BuildOptions
) -> tuple[Verification, str]:
    profiled = [each for each in inputs if each.name in profile.ranges]
    given = dict(options.inputs or {})
    for each in profiled:
        if each.is_shape_tensor and each.name not in given:
            dtype = onnx.helper.tensor_dtype_to_np_dtype(each.dtype)
            given[each.name] = np.array(profile.ranges[each.name][1], dtype).reshape([int(dim) for dim in each.dims])
    shapes = {each.name: profile.ranges[each.name][1] for each in profiled if each.name not in given}
    reference = reference_run(model, inputs=given or None, shapes=shapes)
    if reference is None:
        raise NotRun("onnxruntime cannot run the model at these sizes")
    feed, expected = reference
    sizes = {each.name: size_of(each, feed[each.name]) for each in profiled}
    for name, size in sizes.items():
        smallest, _, largest = profile.ranges[name]
        if not all(low <= n <= high for low, n, high in zip(smallest, size, largest, strict=True)):
            raise NotRun(f"the array for {name!r} lies outside the profile")
    exact = dataclasses.replace(profile, ranges={name: (size, size, size) for name, size in sizes.items()})
    exported, log = session.run(exact, feed)
    if not exported:
        raise NotRun("trtexec exported no outputs", log)
    actual = {name: _like(exported[name], array) for name, array in expected.items() if name in exported}
    verification = compare_outputs(expected, actual, share=_SHARE[options.precision])
    return dataclasses.replace(verification, runs=({name: array.shape for name, array in feed.items()},)), log


def _like(exported: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Text has no types, and old releases give a scalar one dimension."""
    if expected.ndim == 0 and exported.size == 1:
        exported = exported.reshape(())
    with np.errstate(all="ignore"):
        return exported.astype(expected.dtype)
