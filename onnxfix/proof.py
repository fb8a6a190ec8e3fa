"""Choose what a repair is verified against.

That is the original, unless a fix is meant to change its results, or onnxruntime itself rounds the two unequally.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from . import precision, verify
from .engine.findings import Verdict
from .engine.original import Original
from .engine.plan import Plan
from .engine.prepared import Prepared
from .engine.rule import all_rules
from .model.graph import Model
from .model.reader import Source
from .model.weights import Spill
from .request import Request
from .results import Verification

_Q_OPERATOR = "q-operator"


@dataclass(frozen=True)
class Proof:
    request: Request
    original: Original
    verdict: Verdict
    prepared: Prepared
    stage: Callable[[Model], Path]  # writes a model that is only there to be run

    def of(self, parts: Sequence[Path]) -> Verification:
        """`parts` are the repaired model and, after a cut, the rest."""
        result = self._of_fixes(parts)
        if self.prepared.batch is None or result.status == "failed":
            return result
        samples = verify.verify_samples(self.prepared.batch, verify.Domain.of(self.original.model, {}))
        return verify.with_caveat(result, samples.message) if samples.ok else replace(samples, fixes=result.fixes)

    def _of_fixes(self, parts: Sequence[Path]) -> Verification:
        applied = {each.fix.rule for each in self.verdict.outcome.applied}
        if changing := sorted(rule for rule in applied if all_rules()[rule].changes_results):
            return self._beyond(changing, parts[0])
        result = self._compare(self.prepared.reference, parts)
        if result.status != "failed" or any(check.status == "differs" for check in result.fixes):
            return result
        # onnxruntime's integer layers round ties in their own ways, and each step that flips spreads.
        if _Q_OPERATOR in applied and self._is_near_the_original():
            return self._beyond([_Q_OPERATOR], parts[0])
        return self._in_fp32() or result

    def _compare(self, original: Source, parts: Sequence[Path], caveat: str = "") -> Verification:
        inputs = self.request.settings.inputs
        result = verify.verify_repair(original, parts, self.verdict, inputs, self.prepared.pinned)
        return verify.with_caveat(result, caveat) if result.ok else result

    def _beyond(self, rule_ids: list[str], draft: Path) -> Verification:
        """Against an original that has had the fixes of these rules too, and those that prepare for them."""
        first = [rule.id for rule in all_rules().values() if rule.first]
        settings = replace(self.request.settings, select=frozenset([*rule_ids, *first]), opset=None, cast_io=False)
        plan = Plan(Original(self.original.model.proto, settings), self.request.target, with_trials=False)
        caveat = f"the original had the fixes of {' and '.join(rule_ids)} too"
        return self._compare(self.stage(plan.outcome.model), [draft], caveat)

    def _is_near_the_original(self) -> bool:
        accuracy = precision.requantization_error(
            self.original.model, self.verdict.outcome.model, self.request.settings
        )
        return bool(accuracy.errors) and all(each.share <= precision.FAR_OFF for each in accuracy.errors)

    def _in_fp32(self) -> Verification | None:
        """onnxruntime rounds an FP16 tensor only beside some operators, so a new Transpose can change its results."""
        with Spill() as spill:
            before, after = (
                precision.widened(model, spill) for model in (self.original.model, self.verdict.outcome.model)
            )
            if before is None or after is None:
                return None
            result = self._compare(self.stage(before), [self.stage(after)], "both models computed in FP32")
        return result if result.ok else None
