"""Check the arguments of a call, and put them in the form that the rest of onnxfix takes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Union

import onnx

from . import builders, targets
from .engine.context import Options
from .engine.rule import INTERNAL_ERROR, find_rule
from .errors import OnnxfixError
from .model.reader import Source
from .model.schemas import NEWEST_OPSET

if TYPE_CHECKING:
    import onnx_graphsurgeon

ModelSource = Union[Source, "onnx_graphsurgeon.Graph"]
_OLDEST_OPSET = 7


def model_source(model: ModelSource) -> Source:
    if isinstance(model, str | os.PathLike | onnx.ModelProto):
        return model
    import onnx_graphsurgeon

    if not isinstance(model, onnx_graphsurgeon.Graph):
        raise OnnxfixError(f"a model is a path, an onnx.ModelProto or a graphsurgeon Graph, not {type(model).__name__}")
    return onnx_graphsurgeon.export_onnx(model)


def names(given: Iterable[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def choose_target(
    trt: str | None, jetpack: str | None, deepstream: str | None, how: builders.BuildOptions
) -> targets.Target:
    if isinstance(trt, float) and trt == 10.1:
        raise OnnxfixError('as a number, 10.1 may also be 10.10: write trt="10.1" or trt="10.10"')
    named = [targets.target(trt)] if trt is not None else []
    platforms = {"jetpack": jetpack, "deepstream": deepstream}
    named += [targets.platform_target(name, version) for name, version in platforms.items() if version is not None]
    if len({target.name for target in named}) > 1:
        raise OnnxfixError(f"the target is named twice, as {' and '.join(map(str, named))}: name it once")
    if named:
        return named[0]
    if release := builders.installed_release(how):
        target = targets.target(release)
        return targets.with_note(target, f"No release was named, so the target is the installed {target}.")
    raise OnnxfixError(
        "no TensorRT is installed here, so name the release: --trt 8.2, --jetpack 4.6.1, --deepstream 6.2, "
        'or trt = "8.2" in onnxfix.toml'
    )


def engine_options(
    opset: int | None,
    precision: str,
    plugins: Iterable[str],
    cast_io: bool,
    select: Iterable[str],
    ignore: Iterable[str],
) -> Options:
    if opset is not None and opset not in range(_OLDEST_OPSET, NEWEST_OPSET + 1):
        raise OnnxfixError(f"can't write opset {opset!r}: name one from {_OLDEST_OPSET} to {NEWEST_OPSET}")
    if precision not in ("fp32", "fp16"):
        raise OnnxfixError(f"unknown precision {precision!r}: name fp32 or fp16")
    selected, ignored = (frozenset(find_rule(name).id for name in names(given)) for given in (select, ignore))
    if INTERNAL_ERROR in ignored:
        raise OnnxfixError(f"{INTERNAL_ERROR} can't be ignored: ignore the rule that it names")
    return Options(opset, precision, frozenset(names(plugins)), cast_io, selected, ignored)


def read_shapes(shapes: Mapping[str, Sequence[int] | str]) -> dict[str, tuple[int, ...]]:
    """Each shape is a sequence of sizes, or text such as "1x3x224x224"."""
    result = {}
    for name, shape in shapes.items():
        try:
            result[name] = tuple(map(int, re.split("[xX,]", shape) if isinstance(shape, str) else shape))
        except (TypeError, ValueError):
            raise OnnxfixError(f"the shape of {name!r} is {shape!r}: write it as 1x3x224x224") from None
    return result


def output_path(source: Source, output: str | os.PathLike[str] | None, target: targets.Target) -> Path:
    if output is not None:
        return Path(output)
    if isinstance(source, onnx.ModelProto):
        raise OnnxfixError("a model in memory has no place of its own: name an output")
    path = Path(source)
    return path.with_name(f"{path.stem if path.suffix.lower() == '.onnx' else path.name}.trt{target.name}.onnx")
