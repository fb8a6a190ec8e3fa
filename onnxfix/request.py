"""One model and its settings, checked against the rules and releases that are installed."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Union

import onnx

from . import builders, targets
from .engine.force import check_forces
from .engine.rule import INTERNAL_ERROR, find_rule
from .errors import OnnxfixError
from .model.reader import Source, refuse_loaded_tensors
from .model.schemas import NEWEST_OPSET
from .settings import Settings
from .targets import platforms

if TYPE_CHECKING:
    import onnx_graphsurgeon

ModelSource = Union[Source, "onnx_graphsurgeon.Graph"]
_OLDEST_OPSET = 7


@dataclass(frozen=True)
class Request:
    source: Source
    settings: Settings
    installed: str | None = None  # the builder's release, where the settings name no target, or two
    copy: Path | None = None  # of the source, to read in its place once a repair has replaced it

    @classmethod
    def of(
        cls, model: ModelSource, settings: Settings, ask_builder: Callable[[Settings], str | None] | None = None
    ) -> Request:
        """Raises `OnnxfixError` for a bad call, before the model is read."""
        _check_opset(settings.opset)
        _check_rule_ids(settings)
        check_forces(settings)
        if settings.nms and settings.cut:
            raise OnnxfixError(
                "--nms keeps the post-processing in the engine, and --cut leaves it to the host: give one"
            )
        named = named_targets(settings)
        will_build = settings.names_builder and settings.build is not False and not settings.dry_run
        if len(named) == 1 or (named and not will_build):
            return cls(source_of(model), settings)
        installed = (ask_builder or builders.installed_release)(settings)
        if not installed and not named:
            raise OnnxfixError(
                "no TensorRT is installed here, so name the release: --trt 8.2, --jetpack 4.6.1, --deepstream 6.2, "
                'or trt = "8.2" in onnxfix.toml'
            )
        return cls(source_of(model), settings, installed)

    @property
    def releases(self) -> list[targets.Target]:
        """The target, and any other release that must take the model too."""
        if named := named_targets(self.settings):
            return [each for each in named if self.installed and each == targets.target(self.installed)] or named
        assert self.installed is not None
        target = targets.target(self.installed)
        return [targets.with_note(target, f"No release was named, so the target is the installed {target}.")]

    @property
    def target(self) -> targets.Target:
        target, *others = self.releases
        if others:
            note = (
                f"{self.ambiguity}. These findings are for {target.name}, and a model passes only if both take it. "
                "To name one, use --trt."
            )
            return targets.with_note(target, note)
        return targets.with_note(target, builders.outdated_rtx_note()) if target.is_rtx else target

    @property
    def ambiguity(self) -> str:
        """Why there are two releases."""
        assert self.settings.deepstream is not None
        return platforms.describe_shipped("deepstream", self.settings.deepstream)

    @property
    def model_name(self) -> str:
        return self.source.graph.name if isinstance(self.source, onnx.ModelProto) else os.fspath(self.source)

    @property
    def output(self) -> Path:
        """Where the repaired model goes."""
        return self.settings.output or beside(self.source, f"trt{self.target.name}")

    @property
    def rest(self) -> Path | None:
        """Where the part behind a cut goes."""
        return self.output.parent / f"{self.output.stem}.rest.onnx" if self.settings.cut else None


def beside(source: Source, label: str) -> Path:
    """MODEL.LABEL.onnx, in the model's folder."""
    if isinstance(source, onnx.ModelProto):
        raise OnnxfixError("a model in memory has no place of its own: name an output")
    path = Path(source)
    stem = path.stem if path.suffix.lower() == ".onnx" else path.name
    return path.parent / f"{stem}.{label}.onnx"


def named_targets(settings: Settings) -> list[targets.Target]:
    """The releases that fit all that the settings say, oldest first. Some versions of DeepStream leave two."""
    namings = [[targets.target(settings.trt)]] if settings.trt is not None else []
    for platform, version in (("jetpack", settings.jetpack), ("deepstream", settings.deepstream)):
        if version is not None:
            namings.append(list(map(targets.target, platforms.shipped_releases(platform, version))))
    if not namings:
        return []
    if fitting := [target for target in namings[0] if all(target in naming for naming in namings)]:
        return fitting
    listed = " and ".join(" or ".join(map(str, naming)) for naming in namings)
    raise OnnxfixError(f"the target is named twice, as {listed}: name it once")


def source_of(model: ModelSource) -> Source:
    if isinstance(model, str | os.PathLike):
        return model
    if isinstance(model, onnx.ModelProto):
        refuse_loaded_tensors(model)
        return model
    import onnx_graphsurgeon

    if not isinstance(model, onnx_graphsurgeon.Graph):
        raise OnnxfixError(f"a model is a path, an onnx.ModelProto or a graphsurgeon Graph, not {type(model).__name__}")
    return source_of(onnx_graphsurgeon.export_onnx(model))


def _check_opset(opset: int | None) -> None:
    if opset is not None and not _OLDEST_OPSET <= opset <= NEWEST_OPSET:
        raise OnnxfixError(f"can't write opset {opset}: name one from {_OLDEST_OPSET} to {NEWEST_OPSET}")


def _check_rule_ids(settings: Settings) -> None:
    for rule_id in sorted(settings.select | settings.ignore):
        find_rule(rule_id)
    if INTERNAL_ERROR in settings.ignore:
        raise OnnxfixError(f"{INTERNAL_ERROR} can't be ignored: ignore the rule that it names")
