"""Each kind of unusable input gets one line that names the cause."""

import gzip
import io
import os
import pickle
import zipfile

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from onnxfix.errors import OnnxfixError
from onnxfix.model import reader, structure
from onnxfix.model.limits import MAX_SUBGRAPH_DEPTH
from onnxfix.model.reader import load
from onnxfix.model.weights import MARKER

from .samples import branch, model_of, nested, node, save, save_external, weighty

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"ab" * 32 + b"\nsize 1234\n"


def refusal(source):
    with pytest.raises(OnnxfixError) as caught:
        load(source)
    assert str(caught.value).isprintable()
    return str(caught.value)


def zipped(name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, "data")
    return buffer.getvalue()


FILES = {
    "empty": b"",
    "Git LFS pointer": LFS_POINTER,
    "web page": b"\xef\xbb\xbf\r\n\r\n<!DOCTYPE html>\n<html><body>Sign in</body></html>",
    "PyTorch checkpoint, not": zipped("archive/data.pkl"),
    "PyTorch checkpoint or": pickle.dumps({"epoch": 1}, protocol=2),
    "TensorRT engine": b"ftrt\0\0\0\0" + bytes(range(200)),
    "a TensorRT engine": b"vtrt\0\0\0\0" + bytes(range(200)),  # as TensorRT-RTX writes it
    "one line of text: 'Entry not found'": b"Entry not found\n",
    "an archive": zipped("model.onnx"),
    "Unpack": gzip.compress(b"model"),
    "HDF5": b"\x89HDF\r\n\x1a\n" + bytes(50),
    "TensorFlow Lite": b"\x1c\0\0\0TFL3" + bytes(50),
    "safetensors": b'\x40\0\0\0\0\0\0\0{"weight": {}}',
    "written as text": b'ir_version: 8\ngraph { name: "g" }',
    "not an ONNX model": np.random.default_rng(0).bytes(5000),
    "damaged": weighty(8).SerializeToString().replace(b"\x0a\x01x", b"\x0f\x01x"),
}


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("cause", FILES)
def test_files_that_are_something_else(tmp_path, monkeypatch, cause, large):
    monkeypatch.setattr(reader, "SMALL_FILE_BYTES", 0 if large else 1 << 20)
    (tmp_path / "m.onnx").write_bytes(FILES[cause])
    assert cause in refusal(tmp_path / "m.onnx").split(": ", 1)[1]


@pytest.mark.parametrize("name", ["resnet.etlt", "RESNET.TLT"])
def test_tao_models(tmp_path, name):
    (tmp_path / name).write_bytes(b"\x07\0\0\0input_1" + np.random.default_rng(0).bytes(500))
    assert "encrypted" in refusal(tmp_path / name) and "export`" in refusal(tmp_path / name)


def test_an_engine_of_an_unknown_format_is_told_by_its_name(tmp_path):
    (tmp_path / "m.engine").write_bytes(bytes(range(200)))
    assert "TensorRT engine" in refusal(tmp_path / "m.engine")


def test_a_download_cut_at_any_byte(tmp_path, skim):
    data = model_of([node("Relu", "x", "y")]).SerializeToString()
    for size in range(1, len(data)):
        (tmp_path / "m").write_bytes(data[:size])
        assert "is truncated" in refusal(tmp_path / "m")


def test_paths_that_are_no_file(tmp_path):
    assert "no such file" in refusal(tmp_path / "line\nbreak.onnx")
    assert "no such file" in refusal("nul\0.onnx")
    assert "no .onnx model" in refusal(tmp_path)
    save(weighty(1), tmp_path / "best.onnx")
    assert "'best.onnx'" in refusal(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    assert "a pipe" in refusal(tmp_path / "pipe")
    assert "not bytes" in refusal(b"\x08\x08")
    assert "no graph" in refusal(onnx.ModelProto())


def calls_itself():
    model = model_of([node("F", "x", "y", domain="local")])
    model.functions.append(helper.make_function("local", "F", ["x"], ["y"], model.graph.node, []))
    return model


GRAPHS = {
    "cycle, through tensors 'a' -> 'y' -> 'a'": model_of([node("Add", "x,y", "a"), node("Neg", "a", "y")]),
    "cycle, through tensors 'y' -> 'y'": model_of(
        [node("If", "x", "y", then_branch=branch([node("Neg", "y", "t")], "t"))]
    ),
    "'ghost' is undefined: it is read by 'Add' node 'add'": model_of([node("Add", "x,ghost", "y", name="add")]),
    "'y' is undefined: it is an output": model_of([node("Neg", "x", "z")]),
    "'t' is undefined": model_of(
        [node("If", "x", "z", then_branch=branch([node("Neg", "x", "t")], "t")), node("Neg", "t", "y")]
    ),
    "'deep' is undefined: it is read by 'Neg'": model_of(
        [node("If", "x", "y", then_branch=branch([node("Neg", "deep", "t")], "t"))]
    ),
    "'y' is defined twice, again by 'Abs' node #1": model_of([node("Neg", "x", "y"), node("Abs", "x", "y")]),
    "'x' is defined twice": model_of([node("Neg", "x", "x")], outputs=["x"]),
    "with different values": model_of([], weights=[numpy_helper.from_array(np.array(n), "y") for n in (1, 2)]),
    "'F' calls itself": calls_itself(),
    f"more than {MAX_SUBGRAPH_DEPTH} deep": nested(MAX_SUBGRAPH_DEPTH + 1),
}


@pytest.mark.parametrize("cause", GRAPHS)
def test_graphs_that_are_unsound(tmp_path, cause):
    assert cause in refusal(GRAPHS[cause])
    assert cause in refusal(save(GRAPHS[cause], tmp_path / "m.onnx"))


def test_nesting_past_protobufs_own_limit(tmp_path):
    def wrap(number, data):
        return reader.wire.header(number, len(data)) + data

    graph = bytes([0x12, 100]) + b"g" * 100
    for _ in range(500):
        graph = wrap(1, wrap(5, wrap(6, graph)))
    (tmp_path / "m.onnx").write_bytes(b"\x08\x08" + wrap(7, graph) + wrap(8, b"\x10\x0d"))
    assert f"more than {MAX_SUBGRAPH_DEPTH} deep" in refusal(tmp_path / "m.onnx")


def test_nodes_are_counted_across_subgraphs(monkeypatch):
    monkeypatch.setattr(structure, "MAX_NODES", 6)
    load(nested(2))
    assert "nodes, the most" in refusal(nested(3))


@pytest.mark.parametrize("place", ["name", "tensor", "op", "attribute", "dim"])
def test_names_that_are_not_utf8(tmp_path, place):
    relu = node("op!", "x", "tensor!", name="name!", **{"attribute!": 1})
    data = model_of([relu, node("Neg", "tensor!", "y")], shape=["dim!"]).SerializeToString()
    (tmp_path / "m.onnx").write_bytes(data.replace(f"{place}!".encode(), place.encode() + b"\xff"))
    assert "is not UTF-8" in refusal(tmp_path / "m.onnx")


def test_missing_and_short_external_data_is_named(tmp_path):
    path = save_external(weighty(), tmp_path / "m.onnx")
    os.truncate(tmp_path / "weights.bin", 40_000)
    assert "'weights.bin' is too short" in refusal(path)
    (tmp_path / "weights.bin").write_bytes(LFS_POINTER)
    assert "'weights.bin' is a Git LFS pointer" in refusal(path)
    (tmp_path / "weights.bin").unlink()
    assert "'weights.bin', which holds tensor 'w', is missing" in refusal(path)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("location", "../weights.bin", "outside the model's folder"),
        ("location", "sub/../../weights.bin", "outside the model's folder"),
        ("location", "{folder}/weights.bin", "outside the model's folder"),
        ("location", "", "names no file"),
        ("offset", "-1", "wrong offset or length"),
        ("length", "many", "wrong offset or length"),
        ("length", "12", "wrong offset or length"),
    ],
)
def test_wrong_external_entries(tmp_path, key, value, cause):
    (tmp_path / "inner").mkdir()
    save_external(weighty(), tmp_path / "m.onnx")
    model = onnx.load(str(save_external(weighty(), tmp_path / "inner" / "m.onnx")), load_external_data=False)
    model.graph.initializer[0].external_data.add(key=key, value=value.format(folder=tmp_path))
    model.graph.initializer[0].external_data.add(key=MARKER, value="external,,0")  # means nothing in a file
    assert cause in refusal(save(model, tmp_path / "inner" / "m.onnx"))
