"""The steps: build the whole, replace its weights if asked, then build ever smaller parts of it."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import onnx
import onnx.inliner

from .. import builders, files, scratch, targets
from ..builders import failures
from ..errors import OnnxfixError
from ..model import reader, writer
from ..model.graph import Node
from ..model.weights import Spill
from ..narrowing import OutOfBuilds, fewest
from ..request import named_targets
from ..results import Build, Reduction
from ..settings import OPTIONS, REDUCE_BUILDS, Settings, options_of
from .cases import Case, case_of
from .keeper import Keeper
from .parts import Whole
from .random_weights import with_random_weights

if TYPE_CHECKING:
    from ..builders.base import Builder

progress = logging.getLogger("onnxfix.progress")


class _Stop(Exception):
    """No further build can help. The text says why."""


def reduce_model(source: reader.Source, settings: Settings, config: Path | None = None) -> Reduction:
    """`config` is the file that some of the settings came from."""
    names_inputs = any(getattr(settings, name) for name, each in OPTIONS.items() if each.kind.form == "per input")
    avoids_config = config is not None and (names_inputs or settings.inputs is not None)
    settings = Settings(**{name: getattr(settings, name) for name in options_of("reduce")})
    proto = reader.load(source)  # a bad file is the first thing to know, and ssh may be about to ask for a password
    output = files.check_reduce(source, settings, config)
    builder, target = _builder_and_target(settings)
    keeper = Keeper(output, target, settings, avoids_config)
    with Spill() as spill:
        return _Reducer(source, proto, settings, builders.sharing_timings(builder), target, keeper, spill).run()


def _builder_and_target(settings: Settings) -> tuple[Builder, targets.Target | None]:
    """The target is the builder's release, where that is known. Another release's failure is not the user's."""
    named = named_targets(settings)
    builder = builders.find_builder(named[0] if named else None, settings)
    if builder is None:
        raise OnnxfixError(builders.NONE_FOUND)
    if named and builder.release and not any(builders.is_target(builder, each) for each in named):
        raise OnnxfixError(
            f"reduce needs the builder that fails, and {builder.name} is not {named[0]}: "
            "name that one with --trtexec or --build-on"
        )
    with suppress(OnnxfixError):
        return builder, targets.target(builder.release)
    return builder, named[0] if named else None


class _Reducer:
    def __init__(
        self,
        source: reader.Source,
        proto: onnx.ModelProto,
        settings: Settings,
        builder: Builder,
        target: targets.Target | None,
        keeper: Keeper,
        spill: Spill,
    ) -> None:
        """Builds the model as it is, and raises unless that fails."""
        self._settings, self._builder, self._target, self._keeper = settings, builder, target, keeper
        self._name = proto.graph.name if isinstance(source, onnx.ModelProto) else str(source)
        self._spill, self._builds, self._most_builds = spill, 1, settings.max_builds or REDUCE_BUILDS
        progress.debug("Build 1 of at most %d: the whole model", self._most_builds)
        with writer.as_file(source) as path:
            build = builders.build(path, builder, target, settings)
            if build.status == "unreachable":
                raise OnnxfixError(f"{builder.name} could not be used: {build.message}")
            if build.ok:
                raise OnnxfixError(f"there is nothing to reduce: {builder.name} builds {self._name}{_doubt(build)}")
            self._runs = build.status == "built"  # the failure shows only in the engine's outputs
            arrays = builders.engine_inputs(path, build, settings) if self._runs else {}
        progress.info("Build 1 of at most %d: %s", self._most_builds, failures.in_brief(build))
        self._names = failures.names_in(proto)
        self._symptom = failures.Symptom.of(build, self._names)
        self._best, self._build = Case(proto, build.profile, arrays), build

    def run(self) -> Reduction:
        nodes_before, stopped = len(self._best.operators), ""
        if self._settings.random_weights:
            self._replace_weights()
        else:
            self._kept = self._keeper.keep(self._best)
        try:
            self._shrink()
            if self._best.proto.functions and self._fails(self._inlined(), "with its functions inlined"):
                self._shrink()
        except OutOfBuilds:
            stopped = f"--max-builds allows {self._most_builds} builds"
        except _Stop as reason:
            stopped = str(reason)
        return Reduction(
            model=self._name,
            output=self._keeper.output,
            script=files.script_beside(self._keeper.output),
            command=self._kept.command,
            trtexec_command=self._kept.trtexec_command,
            nodes_before=nodes_before,
            nodes_after=len(self._best.operators),
            operators=self._best.operators,
            builds=self._builds,
            build=self._build,
            stopped=stopped,
            inputs=self._kept.inputs,
            random_weights=self._settings.random_weights,
        )

    def _replace_weights(self) -> None:
        """First, so that no file of this run ever holds a real weight, or a value computed from one."""
        case = replace(self._best, proto=with_random_weights(self._best.proto, self._spill))
        try:
            fails = self._fails(case, "with random weights")
        except OutOfBuilds:
            raise OnnxfixError("--random-weights takes a second build: raise --max-builds") from None
        except _Stop as reason:
            raise OnnxfixError(f"{reason}. Nothing was written") from None
        if not fails:
            raise OnnxfixError(
                "with random weights the model no longer fails in the same way, so nothing was written. "
                "Reduce it without --random-weights first, and try the flag on that result"
            )

    def _inlined(self) -> Case:
        try:
            proto = onnx.inliner.inline_local_functions(self._best.proto)
        except (RuntimeError, onnx.checker.ValidationError) as error:
            raise _Stop(f"its local functions can't be inlined: {error}") from None
        return replace(self._best, proto=proto)

    def _shrink(self) -> None:
        start, lists_weights = self._best, bool(self._target and not self._target.has("unlisted-initializers"))
        whole = Whole(start.proto, self._spill, lists_weights)
        answers: dict[frozenset[Node], bool] = {frozenset(): False}
        # Two searches by halves find any one node, or its neighbours. If they have not, cutting may be the obstacle.
        patience = self._builds + 2 * len(whole.nodes).bit_length() + 2

        def fails(nodes: Sequence[Node]) -> bool:
            kept = whole.completed(nodes)
            if kept not in answers:
                case = case_of(whole.part(kept), whole, start)
                answers[kept] = self._fails(case, f"{len(case.operators):,} of {len(start.operators):,} nodes")
                if self._builds == patience and self._best is start and not fails(whole.nodes):
                    raise _Stop("the failure goes away once the model is written anew, even with all its nodes")
            return answers[kept]

        tensors = failures.named_tensors(self._build, start.proto)
        named = [node for node in whole.nodes if any(value.name in tensors for value in node.outputs)]
        order = whole.nearest_first(named, whole.nodes) if named else whole.nodes
        fewest(order, fails, likely=len(named), reorder=whole.nearest_first)

    def _fails(self, case: Case, what: str) -> bool:
        """Build the case. One that fails as the whole does is the best so far."""
        if self._builds >= self._most_builds:
            raise OutOfBuilds
        self._builds += 1
        step = f"Build {self._builds} of at most {self._most_builds}, {what}"
        progress.debug("%s", step)
        with scratch.folder() as folder, writer.staged(case.proto, folder / "part.onnx") as draft:
            writer.commit(draft)
            settings = case.settings(self._settings)
            build = builders.build(draft.output, self._builder, self._target, settings, runs=self._runs)
        if build.status == "unreachable":
            raise _Stop(f"{self._builder.name} could no longer be used: {build.message.rstrip('.')}")
        if not self._symptom.shows_in(build, self._names):
            progress.info("%s: %s", step, "no failure" if build.ok else f"another failure, {failures.in_brief(build)}")
            return False
        self._best, self._build = replace(case, ranges=build.profile), build
        self._kept = self._keeper.keep(self._best)
        progress.info("%s: the same failure, saved as %s", step, self._keeper.output)
        return True


def _doubt(build: Build) -> str:
    if build.comparison is None:
        return ". It does not run engines, so it can't see wrong outputs"
    return ", and the outputs agree" if build.comparison.ok else f", and {build.comparison.message}"
