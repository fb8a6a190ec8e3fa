"""When the target's own builder fails on a repair: repair and build again with forced fixes, and say what helped.

The attempts are written to a hidden folder. The output and the engine change only once one of them has worked.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from . import builders, scratch, shell
from .builders import failures
from .command_line import command_line
from .engine.alternatives import Alternative
from .engine.force import Force
from .model.graph import Model
from .model.reader import load
from .model.writer import writing
from .narrowing import OutOfBuilds
from .request import Request
from .results import Build, RepairResult, Workaround
from .search import Answer, Search
from .settings import REPAIR_BUILDS

if TYPE_CHECKING:
    from .builders.base import Builder

progress = logging.getLogger("onnxfix.progress")

_FORCES_SHOWN = 3  # in a line of progress


@dataclass(frozen=True)
class Written:
    """A repair that has not been built."""

    result: RepairResult
    model: Model  # as it is in the file


class Retrying:
    def __init__(self, request: Request, plain: Written, builder: Builder, write: Callable[[Request], Written]) -> None:
        """`plain` has the failed build. `write` repairs, verifies and writes."""
        assert plain.result.build is not None
        self._request, self._plain, self._builder, self._write = request, plain, builder, write
        self._settings, self._failed = request.settings, plain.result.build
        self._builds, self._most_builds = 1, self._settings.max_builds or REPAIR_BUILDS
        self._best: tuple[tuple[str, ...], Build] | None = None
        self._engines: Path | None = None  # a folder beside the engine that is to be kept

    def run(self, find_alternatives: Callable[[], Sequence[Alternative]]) -> RepairResult:
        if self._failed.status == "timeout":
            return self._without_workaround("No other rewrite was tried, since each try could take as long.")
        if self._most_builds == 1:
            return self._without_workaround("No other rewrite was tried, since --max-builds is 1.")
        progress.info("Build 1 of at most %d: %s", self._most_builds, failures.in_brief(self._failed))
        available = find_alternatives()
        if not available:
            return self._without_workaround("onnxfix has no other rewrite for any node of this model.")
        search = Search(available, self._attempt)
        with ExitStack() as stack:
            if self._settings.save_engine:
                self._engines = stack.enter_context(scratch.folder(self._settings.save_engine.parent))
            search.run(_named_origins(self._failed, self._plain), values_differ=self._failed.status == "built")
            if self._best and (result := self._put_in_place(*self._best, search.is_cut_short)):
                return result
        more = ": --max-builds allows more" if search.is_cut_short else ""
        return self._without_workaround(f"No other rewrite helped in {_count(self._builds)}{more}.")

    def _attempt(self, forces: tuple[str, ...]) -> Answer:
        if self._builds >= self._most_builds:
            raise OutOfBuilds
        with scratch.folder(self._request.output.parent) as folder:
            written = self._write(self._with(forces, folder / "attempt"))
            if written.result.output is None or not self._is_as_sound(written.result):
                return Answer(works=False)
            self._builds += 1
            more = f" and {len(forces) - _FORCES_SHOWN} more" if len(forces) > _FORCES_SHOWN else ""
            step = f"Build {self._builds} of at most {self._most_builds}, with {_flags(forces[:_FORCES_SHOWN])}{more}"
            progress.debug("%s", step)
            settings = replace(self._settings, save_engine=self._engines and self._engines / "attempt")
            build = builders.build(written.result.output, self._builder, self._request.target, settings)
            works = self._cures(build)
            progress.info("%s: %s", step, "works" if works else failures.in_brief(build))
            if build.status == "unreachable":
                self._most_builds = self._builds
            if not works:
                return Answer(False, _named_origins(build, written))
        self._best = forces, build
        if build.engine:
            build.engine.replace(build.engine.with_name("best"))
        return Answer(works=True)

    def _with(self, forces: tuple[str, ...], output: Path) -> Request:
        settings = replace(self._settings, force=(*self._settings.force, *forces), output=output)
        return replace(self._request, settings=settings)

    def _is_as_sound(self, result: RepairResult) -> bool:
        """A workaround must be verified where the plain repair was, and may bring no error."""
        plain = self._plain.result
        known = {(finding.rule, finding.node) for finding in plain.remaining if finding.severity == "error"}
        errors = {(finding.rule, finding.node) for finding in result.remaining if finding.severity == "error"}
        return errors <= known and (result.verification.ok or not plain.verification.ok)

    def _cures(self, build: Build) -> bool:
        """Outputs that were wrong must be seen to be right."""
        return build.ok and (self._failed.status != "built" or bool(build.comparison and build.comparison.ok))

    def _put_in_place(self, forces: tuple[str, ...], build: Build, is_cut_short: bool) -> RepairResult | None:
        """The same settings give the same model, so the engine that was built is this one's."""
        result = self._write(self._with(forces, self._request.output)).result
        if result.output is None:
            return None
        if (engine := self._settings.save_engine) and self._engines:
            with writing(engine):
                (self._engines / "best").replace(engine)
        rules = {Force.read(force).rule.id for force in forces}
        fixes = [fix for fix in result.fixes if fix.rule in rules and fix not in self._plain.result.fixes]
        places = f"at {fixes[0].op} {fixes[0].node}" if len(fixes) == 1 else f"at {len(fixes):,} nodes"
        fewer = " Fewer rewrites may do: --max-builds allows more builds." if is_cut_short else ""
        note = (
            f"The plain repair: {failures.describe(self._failed).rstrip('.')}. "
            f"The workaround, found in {_count(self._builds)}, is {' and '.join(sorted(rules))} {places}.{fewer} "
            f"To repeat it without the search: {_flags(forces)}"
        )
        workaround = Workaround(failures.describe(self._failed), self._builds, forces, _flags(forces), tuple(fixes))
        build = replace(build, engine=self._settings.save_engine)
        notes = [*result.notes, note]
        return replace(result, report=self._plain.result.report, build=build, notes=notes, workaround=workaround)

    def _without_workaround(self, why: str) -> RepairResult:
        settings = replace(self._settings, trt=self._request.target.name, jetpack=None, deepstream=None)
        command = command_line("reduce", self._request.output, settings, without=["max_builds"])
        workaround = Workaround(failures.describe(self._failed), self._builds, reduce_command=command)
        note = f"{why} To find the smallest part that fails: {command}"
        return replace(self._plain.result, notes=[*self._plain.result.notes, note], workaround=workaround)


def _named_origins(build: Build, written: Written) -> frozenset[int]:
    assert written.result.output is not None
    tensors = failures.named_tensors(build, load(written.result.output))
    named = (node for node in written.model.graph.walk() if any(value.name in tensors for value in node.outputs))
    return frozenset(node.origin.serial for node in named if node.origin)


def _flags(forces: Sequence[str]) -> str:
    return shell.join(word for force in forces for word in ("--force", force))


def _count(builds: int) -> str:
    return "1 build" if builds == 1 else f"{builds} builds"
