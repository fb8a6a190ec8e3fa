"""The user's model, with the changes to its inputs and outputs that they ask for by name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import onnx

from ..model import reader
from ..model.stated import Stated
from ..settings import Settings, Shape
from . import interface


@dataclass(frozen=True)
class Prepared:
    proto: onnx.ModelProto  # what is repaired
    whole: onnx.ModelProto  # the same, before any cut
    reference: reader.Source  # what the repair is verified against
    stated: Stated
    pinned: Mapping[str, Shape]  # the static inputs
    rest: onnx.ModelProto | None = None  # the part behind a cut
    positions: list[int] | None = None  # the index that each node of `proto` has in the user's file
    batch: None = None


def prepare(source: reader.Source, settings: Settings) -> Prepared:
    whole = reader.load(source)
    stated = Stated.of(whole, settings)
    pinned = interface.pin_shapes(whole, settings.shapes) if settings.shapes else {}
    proto, rest, positions = interface.cut(whole, settings.cut) if settings.cut else (whole, None, None)
    return Prepared(proto, whole, source, stated, pinned, rest, positions)
