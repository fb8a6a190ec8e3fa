"""Hold the reader to `onnx.load` on mutated files: `python -m tests.model.fuzz_reader CASES [FIRST_SEED]`."""

import io
import random
import re
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path
from unittest import mock

import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto

from onnxfix.errors import OnnxfixError
from onnxfix.model import external, reader, wire
from onnxfix.model.external import stored_tensors
from onnxfix.model.weights import byte_size, extent_of, read_chunks
from onnxfix.model.writer import as_file

from .samples import nested, save_external, weighty

# What we refuse although onnx.load reads it. For the first kind, onnx's checker must agree.
UNSOUND = re.compile(
    "has a cycle|is undefined|defined twice|is truncated|is empty|not an ONNX|is damaged|does not hold"
)
STRICTER = re.compile("not UTF-8|its function|is an output|external data|stored externally|offset or length")

ODD_FIELDS = [b"\x0b\x08\x01\x0c", b"\x70\x01", b"\x70\x00", b"\x70\x07", b"\x4a\x00", b"\x25\0\0\0\0", b"\xa8\x06\x01"]


def mutate_bytes(rng, data):
    at, size = rng.randrange(len(data) + 1), rng.randint(1, 8)
    middle, resume = rng.choice(
        [
            (bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1]), at + 1),
            (rng.choice([b"\0", b"\xff", b"\x80", b"x", b"/", b".", b"9"]), at + 1),
            (rng.randbytes(size), at + size),
            (rng.randbytes(size), at),
            (b"", at + size),
            (b"", len(data)),
        ]
    )
    return data[:at] + middle + data[resume:]


def mutate_fields(rng, data):
    """Change something deep inside, and mend the lengths around it, so that most results still parse."""
    try:
        fields = list(wire.fields(io.BytesIO(data), 0, len(data)))
    except wire.Malformed:
        fields = []
    if not fields:
        return mutate_bytes(rng, data)
    number, start, body, end = rng.choices(fields, [field.end - field.start for field in fields])[0]
    before, field, after = data[:start], data[start:end], data[end:]
    if body is not None and rng.random() < 0.75:
        inner = mutate_fields(rng, data[body:end])
        return before + wire.header(number, len(inner)) + inner + after
    retagged = wire.header(rng.randint(1, 25), end - body) + data[body:end] if body else b""
    changed = rng.choice([b"", field * 2, retagged, field + rng.choice(ODD_FIELDS), mutate_bytes(rng, field)])
    return rng.choice([before + changed + after, changed + before + after, before + after + changed])


def with_values(model):
    """The model as `onnx.load` gives it, but for how each tensor says that it is inline."""
    for tensor in stored_tensors(model):
        extent = extent_of(tensor) if tensor.data_location == TensorProto.EXTERNAL else None
        if extent and extent.home == "float_data":
            tensor.MergeFromString(wire.header(4, extent.length) + extent.read().tobytes())
        elif extent:
            tensor.raw_data = extent.read().tobytes()
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    return model.SerializeToString()


def judge(path):
    """Return how the case came out, or raise AssertionError."""
    try:
        reference, parses = onnx.load(str(path)), True
    except Exception as error:
        reference, parses = None, not isinstance(error, DecodeError)
    try:
        model = reader.load(path)
    except OnnxfixError as error:
        assert str(error).isprintable()
        if reference is None:
            return "both refuse"
        if not STRICTER.search(str(error)):
            assert UNSOUND.search(str(error)), error
            assert not is_valid(reference), error
        return "refused as documented"
    assert parses, "protobuf refuses it"
    for tensor in stored_tensors(model):
        try:
            list(read_chunks(tensor))
        except OnnxfixError as error:
            assert "does not hold values" in str(error) or "names no file" in str(error)
    if reference is None or any(tensor.data_location for tensor in stored_tensors(reference)):
        return "only onnxfix reads the external data"
    if reader.data_locations(path):
        # Given no length, onnx.load reads on to the end of the file. We stop at the tensor's, as onnxruntime does.
        for ours, theirs in zip(stored_tensors(model), stored_tensors(reference), strict=True):
            if len(theirs.raw_data) > byte_size(ours) == stored_length(ours):
                theirs.raw_data = theirs.raw_data[: byte_size(ours)]
    else:
        with as_file(model) as copy:
            assert copy.read_bytes() == reference.SerializeToString(), "written differently"
    assert with_values(model) == with_values(reference), "read differently"
    return "same model"


def stored_length(tensor):
    return extent.length if (extent := extent_of(tensor)) else len(tensor.raw_data)


def is_valid(model):
    try:
        onnx.checker.check_model(model)
    except Exception:
        return False
    return True


def fuzz(folder, seeds):
    """Count the outcomes. Odd seeds treat the file and its tensors as large ones."""
    originals = [weighty(8).SerializeToString(), weighty(20).SerializeToString(), nested(3).SerializeToString()]
    originals.append(save_external(weighty(8), folder / "case.onnx", size_threshold=0).read_bytes())
    outcomes, slowest = Counter(), 0
    for seed in seeds:
        rng = random.Random(seed)
        data = rng.choice(originals)
        for _ in range(rng.randint(1, 3)):
            data = (mutate_bytes if rng.random() < 0.2 else mutate_fields)(rng, data)
        (folder / "case.onnx").write_bytes(data)
        started = time.process_time()
        with (
            mock.patch.multiple(reader, SMALL_FILE_BYTES=0 if seed % 2 else 1 << 20, LARGE_TENSOR_BYTES=16),
            mock.patch.object(external, "SMALL_EXTERNAL_BYTES", 16 if seed % 2 else 1024),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")
            try:
                outcomes[judge(folder / "case.onnx")] += 1
            except Exception as error:
                outcomes[f"FAULT at seed {seed}: {error!r}"] += 1
        slowest = max(slowest, time.process_time() - started)
    return outcomes, slowest


if __name__ == "__main__":
    first = int(sys.argv[2]) if len(sys.argv) > 2 else 0
    with tempfile.TemporaryDirectory() as scratch:
        counts, seconds = fuzz(Path(scratch), range(first, first + int(sys.argv[1])))
    for outcome, count in counts.most_common():
        print(f"{count:7} {outcome}")
    print(f"slowest case: {seconds * 1000:.0f} ms")
    sys.exit(any(outcome.startswith("FAULT") for outcome in counts))
