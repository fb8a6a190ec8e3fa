"""Which of a log's problems to tell. One fault sets off many errors, and a wrong cause is worse than none."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..logs.diagnose import Diagnosis, Problem

_CUDA_FAILED = re.compile(r"Cuda (?:Runtime|Driver|Error in)|^invalid resource handle")


def worth_telling(diagnosis: Diagnosis) -> list[Problem]:
    """Every definite cause, or else the first vague one. Beside a cause, only TensorRT's own unknown errors count."""
    problems = _up_to_refusal(diagnosis.problems) if "invalid_network" in diagnosis.clues else diagnosis.problems
    problems = _with_first_cuda_failure(problems)
    known = [problem for problem in problems if problem.known]
    causes = [problem for problem in known if problem.known and not problem.known.vague] or known[:1]
    if not causes:
        return list(problems)
    return [problem for problem in problems if problem in causes or _is_unknown_error_of_tensorrt(problem)]


def _up_to_refusal(problems: Sequence[Problem]) -> Sequence[Problem]:
    """A script that goes on after the parser's refusal builds half a network, whose errors mean nothing."""
    refusals = [position for position, problem in enumerate(problems) if problem.error.is_from_parser]
    return problems[: refusals[-1] + 1] if refusals else problems


def _with_first_cuda_failure(problems: Sequence[Problem]) -> Sequence[Problem]:
    """Once a call to CUDA has failed, those after it often fail too, each in other words."""
    failures = [problem for problem in problems if _CUDA_FAILED.search(problem.error.text)]
    return [problem for problem in problems if problem not in failures[1:]]


def _is_unknown_error_of_tensorrt(problem: Problem) -> bool:
    error = problem.error
    return problem.known is None and error.has_error_code and not error.names_only_a_node
