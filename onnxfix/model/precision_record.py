"""What a repaired model records for its builder, in its metadata, so that every later build does the same.

`onnxfix.fp32` lists the first output of each node that must compute in FP32. `onnxfix.int8_scales` holds the scale of
each tensor that a release before 8.0 is to quantize. Both are JSON.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from typing import Any

import onnx

from ..errors import OnnxfixError

_FP32_KEY = "onnxfix.fp32"
_SCALES_KEY = "onnxfix.int8_scales"


def kept_in_fp32(proto: onnx.ModelProto) -> set[str]:
    return set(_read(proto, _FP32_KEY, list, str))


def int8_scales(proto: onnx.ModelProto) -> dict[str, float]:
    return _read(proto, _SCALES_KEY, dict, float)


def record_fp32(proto: onnx.ModelProto, tensors: Collection[str]) -> None:
    _write(proto, _FP32_KEY, sorted(tensors))


def record_scales(proto: onnx.ModelProto, scales: Mapping[str, float]) -> None:
    _write(proto, _SCALES_KEY, dict(scales))


def _read(proto: onnx.ModelProto, key: str, container: type, item: type) -> Any:
    text = next((entry.value for entry in proto.metadata_props if entry.key == key), None)
    try:
        content = container() if text is None else json.loads(text)
    except ValueError:
        content = None
    items = content.values() if isinstance(content, dict) else content
    if type(content) is not container or any(type(each) is not item for each in items):
        raise OnnxfixError(
            f"onnxfix did not write what the model's metadata has for {key!r}: repair the original again"
        )
    return content


def _write(proto: onnx.ModelProto, key: str, content: list | dict) -> None:
    entry = next((entry for entry in proto.metadata_props if entry.key == key), None)
    if content:
        (entry or proto.metadata_props.add(key=key)).value = json.dumps(content)
    elif entry:
        proto.metadata_props.remove(entry)
