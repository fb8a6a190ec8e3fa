import shlex
from pathlib import Path

import onnx
import pytest

from onnxfix.explain import explain, render
from onnxfix.logs.diagnose import locate
from onnxfix.logs.entries import Entry
from onnxfix.logs.known import known_messages

from . import logs

FCN = Path(__file__).parents[2] / "sample_models/fcn_resnet18.onnx"


@pytest.mark.parametrize(
    ("log", "release", "node", "op", "words", "harmless"),
    [
        (logs.ALL[0], "6.0", "#2 (picked)", "Gather", "axis 0", 2),
        (logs.TRTEXEC_8, "8.2.1", "/warp/GridSample", "GridSample", "no importer for GridSample", 1),
        (logs.DEEPSTREAM, None, "If_3", "If", "branches", 1),
        (logs.JETSON_INFERENCE, "7.1.3", "", "", "scales", 2),
        (logs.PYTHON_10, None, "/fold/Col2Im", "Col2Im", "outright", 1),
    ],
)
def test_each_program_s_log_has_one_cause(log, release, node, op, words, harmless):
    explanation = explain(log)
    (cause,) = explanation.causes
    assert (explanation.release, cause.node, cause.op) == (release, node, op)
    assert words in cause.reason and cause.command == f"onnxfix repair MODEL --trt {release or 'RELEASE'}"
    assert len(explanation.harmless) == harmless and not explanation.unknown


@pytest.mark.parametrize("log", logs.ALL)
@pytest.mark.parametrize(
    "paste",
    [
        lambda log: "\ufeff" + log.replace("\n", "\r\n"),
        lambda log: log.replace("\n", "\n\n    "),
        lambda log: "```\n> " + log.replace("\n", "\n> ") + "\n```",
        lambda log: log + log,
    ],
)
def test_a_log_as_people_paste_it(log, paste):
    assert explain(paste(log)).causes == explain(log).causes


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("Assertion failed: axis >= 0 && axis < nbDims", "axis 0"),
        ("[8] No importer registered for op: Tile", "no importer for Tile"),
        ("what():  Attribute not found: axes", "another opset"),
        ("Unsupported ONNX data type: UINT8 (2)", "type that this release lacks"),
        ("concat input tensors 0 and 3 have incompatible types Int64 and Int32", "INT32 and INT64"),
        ('Assertion failed: inputs.at(2).is_weights() && "Clip max value must be an initializer!"', "stored constant"),
        ("Network has dynamic or shape inputs, but no optimization profile has been defined.", "which sizes"),
        ("Segmentation fault (core dumped)", "crashed"),
        ("bash: trtexec: command not found", "/usr/src/tensorrt/bin"),
        ("[E] [TRT] ModelImporter.cpp:688: Failed to parse ONNX model from file: a.onnx", "not a whole ONNX model"),
        ("[E] Unknown option: --workspace 4096", "does not have that flag"),
    ],
)
def test_one_line_is_enough(line, words):
    assert words in explain(line).causes[0].reason


@pytest.mark.parametrize(
    ("text", "release"),
    [
        ("[TensorRT v8003]", "8.0.3"),
        ("[TensorRT v101303] [b9]", "10.13.3"),
        ("/opt/TensorRT-8.6.1.6/bin/trtexec", "8.6.1"),
        ("[E] failed to parse onnx file", "5.1"),
        ("import tensorrt_rtx", "rtx"),
        ("TensorRT was linked against cuDNN 8.9.0 but loaded cuDNN 8.6.0", None),
    ],
)
def test_the_release(text, release):
    assert explain(text).release == release


def test_wording_narrows_the_release_and_a_flag_settles_it():
    assert explain("getPluginCreator could not find plugin Einsum version 1").possible_releases == ("7.1", "7.2")
    assert explain(logs.DEEPSTREAM, trt="8.2").causes[0].command.endswith("--trt 8.2")
    assert explain(logs.TRTEXEC_8, trt="8.4").notes == ["The log is from TensorRT 8.2.1, not 8.4."]


def test_an_unknown_error_is_called_unknown():
    explanation = explain("[E] [TRT] 2: Error Code 2: Internal Error (flux out of range)\n[E] Engine set up failed")
    assert not explanation.causes and len(explanation.unknown) == 1
    assert "does not know this error" in render(explanation)


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("something odd", "or is one that onnxfix knows"),
        ("&&&& PASSED TensorRT.trtexec", "passed"),
        ("&&&& FAILED TensorRT.trtexec", "2>&1"),
        ("[TensorRT] ERROR: Network must have at least one output", "parser.get_error(0)"),
    ],
)
def test_a_log_without_a_cause(text, note):
    assert note in render(explain(text))


def test_words_of_errors_in_other_lines_are_not_causes():
    log = """[V] [TRT] Importing initializer: stage.reduction.antialias.weight
    [TRT]    Registering layer: training_mode for ONNX node: toposort
    name: "auto_pad"
    [W] [TRT] Cuda Runtime (out of memory)"""
    assert explain(log).notes == explain("").notes


def test_a_paste_that_ends_before_the_reason_still_names_the_node():
    assert explain('While parsing node number 9 [Pad -> "padded"]:').unknown[0].node == "#9 (padded)"
    (cause,) = explain('[E] z: invalid weights type of Int8\nWhile parsing node number 0 [Identity -> "y"]:').causes
    assert (cause.op, cause.node) == ("Identity", "#0 (y)")


def test_control_characters_stay_text():
    text = render(explain('While parsing node number 1 [Pad -> "a\x1b]0;title\x07\u202e"]:\n[8] odd\x9b2J'))
    assert text.replace("\n", "").isprintable() and r"\x1b]0;title\x07" in text


def test_a_layer_is_found_by_its_whole_name():
    nodes = [onnx.helper.make_node("Relu", ["x"], [name], name=name) for name in ("Relu_1", "Relu_12", "input", "4")]
    model = onnx.helper.make_model(onnx.helper.make_graph(nodes, "g", [], []))
    assert locate(Entry("Error Code 4 (Relu_12: input is odd)"), model).index == 1
    assert locate(Entry("no implementation for node {ForeignNode[Relu_1...x]}."), model).index == 0
    assert locate(Entry("Relu_123: input 4 is odd"), model) is None


@pytest.mark.parametrize("error", (Path(__file__).parent / "errors.txt").read_text().splitlines())
def test_errors_that_people_meet_are_known(error):
    explanation = explain(error)
    assert len(explanation.causes) == 1 and not explanation.unknown


def test_every_known_cause_has_a_next_step():
    assert all(known.fix or known.command for known in known_messages() if known.kind == "cause")


def test_the_fcn_s_gather_is_traced_to_its_upsample():
    explanation = explain(logs.TRTEXEC_6.format(output=onnx.load(FCN).graph.node[2].output[0]), FCN)
    (cause,) = explanation.causes
    assert cause.op == "Gather" and "Upsample" in cause.reason and cause.fix == "`onnxfix repair` removes it."
    assert shlex.split(cause.command) == ["onnxfix", "repair", str(FCN), "--trt", "6.0"]


def test_a_log_without_a_release_is_tied_to_the_model_too():
    explanation = explain(
        "While parsing node number 86 [Upsample]:\n[8] Assertion failed: scales_input.is_weights()", FCN
    )
    assert explanation.causes[0].rule and "oldest release that fits" in explanation.notes[0]


def test_a_log_of_another_model_is_not_tied_to_this_one():
    explanation = explain(logs.TRTEXEC_8, FCN)
    assert not explanation.causes[0].rule and "another model" in explanation.notes[0]
