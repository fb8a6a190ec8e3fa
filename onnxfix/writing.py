"""From a repaired graph to files: write drafts, verify them, lower their precision, and put them in place."""

from __future__ import annotations

import logging
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from . import builders, files
from .engine.cutting import host_share_of_cut
from .engine.findings import Verdict
from .engine.forcing import record_forced
from .engine.original import Original
from .engine.prepared import Prepared
from .model import precision_record, writer
from .model.exporter import export_model
from .model.graph import Model
from .model.stated import Stated
from .model.weights import Spill
from .request import Request
from .results import Finding, RepairResult, Verification

progress = logging.getLogger("onnxfix.progress")

_REQUANTIZE = "requantize"
_HOST_SHARE = "host-share"


@dataclass
class Writing:
    request: Request
    original: Original
    verdict: Verdict
    prepared: Prepared
    stated: Stated  # what the repair relies on

    def __post_init__(self) -> None:
        self.model = self.verdict.outcome.model  # as it is written
        self._proto = self.model.proto
        self._settings, self._target = self.request.settings, self.request.target
        self._stack, self._spill = ExitStack(), Spill()

    def run(self, result: RepairResult) -> RepairResult:
        """Nothing is put in place unless it computes the same."""
        with self._stack, self._spill:
            result, drafts = self._drafts(result)
            if result.verification.status == "failed":
                return result
            in_place = files.is_in_place(self.request)
            if in_place and not result.verification.ok:
                raise files.unverified_in_place(self.request, result.verification.message)
            cache = builders.write_calibration_cache(self._proto, self.request.output, self._target, self._settings)
            writer.commit(*drafts, in_place=in_place)
        if result.verification.status == "not verified" and (self.verdict.outcome.applied or self.prepared.batch):
            message = f"The repair was not verified: {result.verification.message.rstrip('.')}."
            result = _with_warning(result, "unverified-repair", message)
        if self._settings.cut:
            result = self._with_host_share(result)
        return replace(result, output=self.request.output, rest=self.request.rest, calibration_cache=cache)

    def _with_host_share(self, result: RepairResult) -> RepairResult:
        share = host_share_of_cut(self.prepared.whole, self._settings.cut)
        message = f"The cut leaves the host {share}."
        if not share.is_most or _HOST_SHARE in self._settings.ignore:
            return replace(result, notes=[*result.notes, message])
        return _with_warning(result, _HOST_SHARE, f"{message} So TensorRT runs the lesser part of the model.")

    def _drafts(self, result: RepairResult) -> tuple[RepairResult, list[writer.Draft]]:
        outcome, settings, rest = self.verdict.outcome, self._settings, self.prepared.rest
        lowers = settings.precision == "fp16" and not outcome.errors
        is_rebuilt = rest is not None or self.prepared.batch is not None
        is_rewritten = is_rebuilt or not all(each.only_keeps_fp32 for each in outcome.applied)
        # Where only the types change, the comparison of FP16 with FP32 is all that there is to verify.
        verifies = settings.verify and (is_rewritten or not lowers or not self._target.has("strongly-typed"))
        drafts = [self._stage(rest, self.request.rest)] if rest is not None and self.request.rest else []
        if verifies or not lowers:
            drafts.insert(0, self._stage_model(is_changed=bool(outcome.applied)))
        if verifies:
            result = replace(result, verification=self._verify([draft.path for draft in drafts]))
        if result.verification.status == "failed":
            return result, drafts
        if lowers:
            result, draft = self._in_half(result, verifies)
            return result, [draft, *drafts[verifies:]]
        if any(each.fix.rule == _REQUANTIZE for each in outcome.applied):
            result = self._with_requantization_error(result)
        return result, drafts

    def _stage(self, proto: onnx.ModelProto, output: Path) -> writer.Draft:
        return self._stack.enter_context(writer.staged(proto, output))

    def _stage_model(self, is_changed: bool, fp32_tensors: list[str] | None = None) -> writer.Draft:
        progress.debug("Writing the model")
        model = self.model
        if is_changed or not model.was_sorted:
            proto = export_model(model, self._spill.tensor, no_unlisted=not self._target.has("unlisted-initializers"))
        else:
            proto = model.proto
        self.stated.record(proto)
        if is_changed:
            record_forced(proto, model, self.verdict.outcome.forced)
        if fp32_tensors is not None:
            precision_record.record_fp32(proto, fp32_tensors)
        if model.int8_scales:
            precision_record.record_scales(proto, model.scales_by_name())
        self._proto = proto
        return self._stage(proto, self.request.output)

    def _verify(self, parts: list[Path]) -> Verification:
        from .proof import Proof

        progress.debug("Verifying in onnxruntime")
        return Proof(self.request, self.original, self.verdict, self.prepared, self._stage_copy).of(parts)

    def _stage_copy(self, model: Model) -> Path:
        return self._stage(export_model(model, self._spill.tensor), self.request.output).path

    def _in_half(self, result: RepairResult, was_verified: bool) -> tuple[RepairResult, writer.Draft]:
        from . import precision, verify

        progress.debug("Measuring FP16 in onnxruntime")
        lowered = precision.to_half(self.model, self._target, self._settings, self._spill)
        self.model, verification = lowered.model, result.verification
        draft = self._stage_model(lowered.is_changed or bool(self.verdict.outcome.applied), lowered.fp32_tensors)
        is_converted = lowered.is_changed and lowered.accuracy.method == "converted"
        if self._settings.verify and not was_verified:
            verification = lowered.verification
        elif is_converted and verification.ok:
            verification = verify.with_caveat(verification, "that is before the conversion to FP16")
        if is_converted and (fault := verify.newly_invalid(draft.path, self.request.copy or self.request.source)):
            verification = Verification("failed", f"In FP16 the model is not valid ONNX: {fault}. Nothing was written.")
        shown = [
            each for each in lowered.findings if each.severity == "error" or each.rule not in self._settings.ignore
        ]
        fixes, remaining = [*result.fixes, *lowered.fixes], [*shown, *result.remaining]
        result = replace(result, fixes=fixes, remaining=remaining, verification=verification, accuracy=lowered.accuracy)
        return result, draft

    def _with_requantization_error(self, result: RepairResult) -> RepairResult:
        from . import precision

        progress.debug("Measuring INT8 in onnxruntime")
        accuracy = precision.requantization_error(self.original.model, self.model, self._settings)
        result = replace(result, accuracy=accuracy)
        worst = max(accuracy.errors, key=lambda each: each.share, default=None)
        if worst is None:
            return _with_warning(
                result, _REQUANTIZE, f"The error of the new scales was not measured: {accuracy.message}"
            )
        if worst.share > precision.FAR_OFF:
            message = f"With the new scales, {worst.output} is off by {worst.share:.0%} on {accuracy.measured_on}."
            advice = "Judge it on real data with `--inputs`, or quantize the float model symmetrically."
            return _with_warning(result, _REQUANTIZE, message, advice)
        return result


def _with_warning(result: RepairResult, rule: str, message: str, advice: str = "") -> RepairResult:
    warning = Finding(rule, "warning", "result", "", "", message, False, advice=advice)
    return replace(result, remaining=[*result.remaining, warning])
