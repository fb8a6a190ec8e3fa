"""The errors that `check` predicts, as known messages: from the limits' own tables, and from the rules' examples."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..targets.limits import Limit, tables
from ..targets.records import read_toml
from .meaning import DATA, Known

_REPAIR = "repair MODEL --trt RELEASE"
_FEWEST_TELLING_WORDS = 4  # any program might say fewer, such as "is not initialized"

_STAGE_REASONS = {
    "parse": "The parser refuses the node in this form. onnxfix predicts this error by the rule {rules}.",
    "build": "The builder fails on a node that the parser took: an internal limit or a bug of TensorRT. "
    "The log does not say what set it off. One trigger is known to the rule {rules}.",
}


def by_limits() -> Iterator[Known]:
    """Where the log names the operator, the limit that it breaks in that release."""
    for limit in _limits_with_errors():
        reason = f"{_limit_in_words(limit, '{op}')} {_literal(limit.why)}".strip()
        yield Known(
            "cause",
            (_pattern(limit.error),),
            reason,
            _literal(limit.advice),
            _REPAIR,
            releases=limit.releases,
            ops=frozenset(limit.ops),
        )


def by_rules() -> Iterator[Known]:
    """The rest of what is predicted, whatever the operator."""
    for limit in _limits_with_errors():
        reason = f"onnxfix knows this error from one limit. {_limit_in_words(limit, _listed(limit.ops))}"
        yield Known("cause", (_pattern(limit.error),), reason, "", _REPAIR, when=_needs(limit.error))
    for entry in read_toml(DATA / "predicted.toml").get("error", []):
        text, rules = entry["text"], tuple(entry["rules"])
        reason = _STAGE_REASONS[entry["stage"]].format(rules=_listed(rules))
        known = Known("cause", (_pattern(text),), reason, "", _REPAIR, rules=rules, when=_needs(text))
        # The builder's messages are few, and each has many triggers.
        yield replace(known, releases=entry.get("releases", ""), vague=entry["stage"] == "build")


def _limits_with_errors() -> list[Limit]:
    return [limit for limit in tables().limits if limit.error]


def _pattern(error: str) -> str:
    """Releases differ in what they put before and after an assertion."""
    return re.escape(error.removeprefix("Assertion failed: ").rstrip(".!"))


def _needs(error: str) -> frozenset[str]:
    return frozenset(["error_code"] if len(error.split()) < _FEWEST_TELLING_WORDS else [])


def _literal(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _limit_in_words(limit: Limit, op: str) -> str:
    inputs = f"{op}'s input {_listed(limit.inputs)}" if limit.inputs else f"an input of {op}"
    if limit.weights:
        return f"This release wants a stored constant for {inputs}, and not a value that the graph computes."
    if limit.tensor:
        return f"This release wants a computed tensor for {inputs}, and not a constant."
    if limit.types:
        return f"This release takes only the type {_listed(limit.types)} for {inputs}."
    if limit.not_types:
        return f"This release does not take the type {_listed(limit.not_types)} for {inputs}."
    if limit.ranks:
        return f"This release takes only the rank {_listed(limit.ranks)} for {inputs}."
    if limit.static:
        return f"This release takes no dynamic dimension in {inputs}."
    if limit.allowed is not None:
        return f"This release takes {op}'s {limit.attribute} only as {_listed(limit.allowed) or 'its default'}."
    if limit.refused is not None:
        return f"This release does not take {op}'s {limit.attribute} as {_listed(limit.refused)}."
    if limit.max_outputs:
        return f"This release computes at most {limit.max_outputs} of {op}'s outputs, and the node has more."
    return f"This release does not read {inputs}."


def _listed(items: Sequence[object]) -> str:
    *others, last = [*map(str, items)] or [""]
    return f"{', '.join(others)} or {last}" if others else last
