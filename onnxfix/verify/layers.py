"""Verify a repair in two layers, each fix alone and then the whole model, and say no more than they showed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..engine.driver import Applied
from ..engine.findings import Verdict
from ..engine.record import Rewrite
from ..engine.rule import UNUSED_NODE
from ..model.reader import Source
from ..results import Fix, FixCheck, Verification
from .alone import Judgement, check_alone
from .checks import verify, verify_parts
from .detections import verify_detections
from .domain import Domain
from .interface import Shape
from .locate import first_difference

_OF_THE_WHOLE_MODEL = Judgement("not checked", "it changes the model as a whole")


def verify_repair(
    original: Source, parts: Sequence[Path], verdict: Verdict, inputs: Any, pinned: Mapping[str, Shape]
) -> Verification:
    """`parts` are the repaired model and, after a cut, the rest."""
    applied, domain = verdict.applied, Domain.of(verdict.outcome.model, pinned)
    every_fix = verdict.outcome.applied  # one whose nodes were folded away later has still left its result
    rewrites = [rewrite for each in every_fix for rewrite in each.rewrites]
    judgements = check_alone(rewrites, one_batch=not verdict.target.has("explicit-batch"))
    checks = [_check_of(each, judgements) for each in applied]
    for check in (_check_of(each, judgements) for each in every_fix):
        if check.status == "differs":
            message = f"Run alone, the fix differs from the node that it replaces: {check.reason}."
            shown = checks if check in checks else [*checks, check]
            return Verification("failed", f"{message} {_blame(_name(check))}", fixes=tuple(shown))
    if detections := verdict.outcome.model.detections:
        whole = verify_detections(original, parts[0], detections, inputs, domain)
    elif len(parts) == 1:
        whole = verify(original, parts[0], inputs=inputs, domain=domain)
    else:
        whole = verify_parts(original, *parts, inputs=inputs, domain=domain)
    whole = replace(whole, fixes=tuple(checks))
    if whole.status == "failed":
        culprit = _culprit(original, parts[0], verdict, inputs, domain)
        return replace(whole, message=f"{whole.message.rstrip('.')}. {_blame(culprit)}")
    unchecked = [(each, check) for each, check in zip(applied, checks, strict=True) if check.status == "not checked"]
    if whole.ok:
        return _unless_unseen(whole, [check for each, check in unchecked if each.may_go_unseen])
    # Dropping what nothing reads changes no result, but a cut is shown to be right only by running both parts.
    if applied and len(parts) == 1 and all(check.rule == UNUSED_NODE for _, check in unchecked):
        return replace(whole, status="verified", message=f"the whole model was not compared, since {whole.message}")
    return whole


def _check_of(applied: Applied, judgements: Mapping[Rewrite, Judgement]) -> FixCheck:
    """A fix that is made of several rewrites, as a move of the opset is, fares as the worst of them."""
    order = ("differs", "not checked", "agrees")
    own = (judgements[rewrite] for rewrite in applied.rewrites)
    worst = min(own, key=lambda judgement: order.index(judgement.status), default=_OF_THE_WHOLE_MODEL)
    return FixCheck(applied.fix.rule, applied.fix.node, worst.status, worst.reason)


def _unless_unseen(whole: Verification, unseen: Sequence[FixCheck]) -> Verification:
    if not unseen:
        return whole
    message = (
        f"the outputs agree, but they may not depend on the fix {_name(unseen[0])}, "
        f"which could not be checked alone: {unseen[0].reason}"
    )
    return replace(whole, status="not verified", message=message)


def _culprit(original: Source, draft: Path, verdict: Verdict, inputs: Any, domain: Domain) -> str:
    """The fix whose result is the first to differ."""
    outcome = verdict.outcome
    fixes = {name: applied.fix for applied in reversed(outcome.applied) for name in applied.tensors}
    in_order = (value.name for node in outcome.model.graph.nodes for value in (*node.operands, *node.outputs))
    rewritten = [name for name in dict.fromkeys(in_order) if name in fixes]
    if suspect := first_difference(original, draft, rewritten, inputs=inputs, domain=domain):
        return _name(fixes[suspect])
    # No single tensor gives it away, as when the model no longer runs.
    return " or ".join(sorted({applied.fix.rule for applied in outcome.applied}))


def _name(fix: Fix | FixCheck) -> str:
    return f"{fix.rule} at {fix.node}" if fix.node else fix.rule


def _blame(culprit: str) -> str:
    at_fault = f"At fault: the fix {culprit}; --ignore turns a fix off. " if culprit else ""
    return f"{at_fault}Nothing was written."
