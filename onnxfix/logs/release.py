"""Tell the release from a log."""

from __future__ import annotations

import re

# The parsers that differ in what they print, oldest first.
PARSERS = ("5.1", "6.0", "7.0", "7.1", "7.2", "8.0", "8.2", "8.4", "8.5", "8.6", "9.3", "10.0", "10.3", "11.1")

_BANNER = re.compile(r"\[TensorRT v(\d{4,6})\]")
_STATED = re.compile(
    r"(?:TensorRT(?: [Vv]ersion:? ?|-)|libnvinfer(?:_plugin)?\.so\.)((?:[5-9]|1\d)\.\d{1,2}(?:\.\d{1,2})?)(?!\d)"
)
_RTX = re.compile(r"TensorRT-RTX|tensorrt_rtx")

# Text that only the releases from the first to the last print.
_CLUES = (
    (r"onnx2trt_utils\.hpp:\d+ In function convert_|In function (?:importNode|convert_dims):", "5.1", "6.0"),
    (r"=== Model Options ===|Engine set up failed|Failed to parse onnx file", "6.0", "11.1"),
    (r"\] failed to parse onnx file", "5.1", "5.1"),
    (r"&&&& (?:RUNNING|FAILED|PASSED) TensorRT\.trtexec #", "5.1", "7.2"),
    (r"(?m)^While parsing node number", "5.1", "7.2"),
    (r"\[8\] No importer registered for op", "5.1", "7.0"),
    (r"In function (?:parseGraph|convertAxis)|\((?:parseGraph|convertAxis)\)", "7.0", "11.1"),
    (r"Attempting to import as plugin", "7.1", "11.1"),
    (r"getPluginCreator could not find plugin \w", "7.1", "7.2"),
    (r"ModelImporter\.cpp:\d+: While parsing node number|Error Code \d", "8.0", "11.1"),
    (r"builtin_op_importers\.cpp|onnx2trt_utils\.cpp", "5.1", "9.3"),
    (r"onnxOpImporters\.cpp|onnxOpCheckers\.cpp|importerUtils\.cpp", "10.0", "11.1"),
    (r"In node -?\d+ with name: ", "9.3", "11.1"),
    (r"\bI[A-Z]\w+::\w+: Error Code \d", "10.0", "11.1"),
)
# Every pattern that `possible_releases` reads. The first line that matches each is all that it needs of a log.
RELEASE_SIGNS = (_BANNER, _RTX, _STATED, *(re.compile(pattern) for pattern, _, _ in _CLUES))


def banner_release(text: str) -> str | None:
    """trtexec's banner, from 8.0: `v8203` is 8.2.3, and `v101303` is 10.13.3."""
    match = _BANNER.search(text)
    if not match:
        return None
    major, rest = divmod(int(match[1]), 1000 if len(match[1]) == 4 else 10000)
    return f"{major}.{rest // 100}.{rest % 100}"


def possible_releases(text: str) -> tuple[str, ...]:
    """The one release that the log states, or those that its wording allows. Empty if nothing narrows them."""
    if release := banner_release(text):
        return (release,)
    if _RTX.search(text):
        return ("rtx",)
    if match := _STATED.search(text):
        return (match[1],)
    first, last = 0, len(PARSERS) - 1
    for pattern, oldest, newest in _CLUES:
        if re.search(pattern, text):
            first, last = max(first, PARSERS.index(oldest)), min(last, PARSERS.index(newest))
    allowed = PARSERS[first : last + 1]
    return () if allowed == PARSERS else allowed
