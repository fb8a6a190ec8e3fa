"""What the user is told where FP16 could not be measured, or could not be made right."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from ..model.dtypes import FLOAT16_MAX
from ..model.graph import Node
from ..results import Finding, Severity
from .layers import Layer
from .needs import Needs
from .simulation import Straying

CONVERSION, OVERFLOW, ACCURACY = "fp16-conversion", "fp16-overflow", "fp16-accuracy"

_WRONG = 0.05  # of an output's magnitude
_GIVE_INPUTS = "Pass `--inputs` that the model takes."


def not_converted(cause: str) -> Finding:
    message = f"The model was not converted to FP16, since it does not run to be measured: {cause}."
    return _finding(CONVERSION, "error", message, f"{_GIVE_INPUTS} Or build it in FP32.")


def mostly_fp32(share: float, is_seeded: bool) -> Finding:
    message = f"Only {share:.0%} of the multiply-adds can be in FP16, so the engine gains little over FP32."
    advice = "Real data may allow more: pass `--inputs`." if is_seeded else "The result says what stays FP32, and why."
    return _finding(CONVERSION, "warning", message, advice)


def not_measured(cause: str) -> Finding:
    message = f"FP16 may overflow unseen, since the model does not run to be measured: {cause}."
    return _finding(ACCURACY, "warning", message, _GIVE_INPUTS)


def behind_plugin(node: Node) -> Finding:
    message = "The layers behind a plugin could not be run, so they may overflow FP16 unseen."
    return _finding(ACCURACY, "warning", message, "Compare the engine's outputs.", node)


def unstable(straying: Straying) -> Finding:
    message = (
        f"On seeded inputs, FP16 makes a few values of {straying.worst_tensor} {how_far(straying.worst)}. "
        "Even in FP32 the model magnifies rounding errors there, so no node is to blame."
    )
    return _finding(ACCURACY, "warning", message, "Measure it on real data with `--inputs`.")


def strays(straying: Straying, blamed: Sequence[Layer], needs: Needs, can_keep: bool, is_seeded: bool) -> Finding:
    harm = f"{straying.worst_tensor} {how_far(straying.worst)}"
    severity: Severity = "error" if straying.worst > _WRONG else "warning"
    advice = "Scale these values in the model, or build in FP32."
    if not can_keep:
        advice += " From TensorRT 8.4, repair keeps such layers in FP32."
    if is_seeded:
        advice += " This is on seeded inputs: `--inputs` or `--range` measures on yours."
    for layer in blamed:
        for value in layer.tensors:
            if (largest := needs.largest(value) or 0) > FLOAT16_MAX:
                message = f"The tensor {value.name} reaches {largest:.6g}, which is infinite in FP16 and makes {harm}."
                return replace(_finding(OVERFLOW, severity, message, advice, layer.node), tensor=value.name)
    others = f" and {len(blamed) - 1:,} more" if len(blamed) > 1 else ""
    message = f"Rounding to FP16 at this node{others} makes {harm}."
    return _finding(ACCURACY, severity, message, advice, blamed[0].node if blamed else None)


def unless_only_on_noise(error: Finding, calm: Straying) -> Finding:
    """Seeded inputs are a guess, so it is a warning where the other usual guess does no such harm."""
    if calm.worst > _WRONG:
        return error
    message = f"{error.message} That is on noise: inputs between 0 and 1 make it {how_far(calm.worst)}."
    return replace(error, severity="warning", message=message)


def how_far(share: float) -> str:
    return "infinite, NaN or of another shape" if math.isinf(share) else f"stray by {share:.1%}"


def _finding(rule: str, severity: Severity, message: str, advice: str, node: Node | None = None) -> Finding:
    finding = Finding(rule, severity, "result", "", "", message, False, advice=advice)
    if node is None or (at := node.origin) is None:
        return finding
    return replace(finding, node=at.label, op=at.op, index=at.index, tensor=at.output, _origin=at.serial)
