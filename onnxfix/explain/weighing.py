"""Which of a log's problems to tell. One fault sets off many errors, and a wrong cause is worse than none."""

from __future__ import annotations

from collections.abc import Sequence

from ..logs.diagnose import Problem


def worth_telling(problems: Sequence[Problem]) -> list[Problem]:
    """Every definite cause, or else the first vague one. Beside a cause, only TensorRT's own unknown errors count."""
    known = [problem for problem in problems if problem.known]
    causes = [problem for problem in known if problem.known and not problem.known.vague] or known[:1]
    if not causes:
        return list(problems)
    return [problem for problem in problems if problem in causes or _is_unknown_error_of_tensorrt(problem)]


def _is_unknown_error_of_tensorrt(problem: Problem) -> bool:
    error = problem.error
    names_only_a_node = error.text.startswith("While parsing node number")
    return problem.known is None and error.has_error_code and not names_only_a_node
