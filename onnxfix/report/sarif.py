"""Findings as SARIF 2.1.0, for code scanning."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..engine.rule import all_rules
from ..results import Finding
from . import wording
from .outcome import Outcome

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LEVELS = {"error": "error", "warning": "warning", "info": "note"}


def render(outcomes: Sequence[Outcome]) -> str:
    ids = sorted({finding.rule for outcome in outcomes for finding in outcome.findings})
    failures = [
        {"level": "error", "message": _message(failure), "locations": [_location(outcome)]}
        for outcome in outcomes
        for failure in outcome.failures
    ]
    run = {
        "tool": {"driver": {"name": "onnxfix", "version": version("onnxfix"), "rules": list(map(_rule, ids))}},
        "invocations": [{"executionSuccessful": not failures, "toolExecutionNotifications": failures}],
        "results": [_result(outcome, finding, ids) for outcome in outcomes for finding in outcome.findings],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _rule(rule_id: str) -> dict[str, Any]:
    rule = all_rules()[rule_id]
    return {"id": rule_id, "shortDescription": _message(rule.summary), "help": {"text": rule.doc, "markdown": rule.doc}}


def _result(outcome: Outcome, finding: Finding, ids: list[str]) -> dict[str, Any]:
    assert outcome.report is not None
    sentences = (f"{wording.where(finding)}: {finding.message}", wording.symptom(finding), wording.next_step(finding))
    text = " ".join(f"{sentence.rstrip('.')}." for sentence in sentences if sentence)
    location = _location(outcome)
    if finding.node:
        location["logicalLocations"] = [{"name": finding.node, "kind": "element"}]
    identity = ascii((outcome.report.trt, finding.rule, finding.node, finding.tensor, finding.message))
    return {
        "ruleId": finding.rule,
        "ruleIndex": ids.index(finding.rule),
        "level": _LEVELS[finding.severity],
        "message": _message(text),
        "locations": [location],
        # Every finding is on "line 1", and GitHub tells alerts apart by this key alone.
        "partialFingerprints": {"primaryLocationLineHash": sha256(identity.encode()).hexdigest()[:16]},
        "properties": {"trt": outcome.report.trt, "stage": finding.stage, "fixable": finding.fixable},
    }


def _location(outcome: Outcome) -> dict[str, Any]:
    path = Path(outcome.repository_path)
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": 1}}}


def _message(text: str) -> dict[str, str]:
    """SARIF reads braces as placeholders, and [text](target) as a link."""
    return {"text": wording.printable(text).replace("{", "{{").replace("}", "}}").replace("](", "] (")}
