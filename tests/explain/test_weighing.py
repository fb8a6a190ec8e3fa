"""One message, and what the rest of the log, the release and the stage make of it."""

import pytest

from onnxfix.explain import explain, render
from onnxfix.targets.plugin_libraries import plugin_libraries

FUSED = "{ForeignNode[a...b]}"
TOO_LARGE = "[W] [TRT] Skipping tactic {} due to insufficient memory on requested size of 3221225472 detected."
MYELIN = "MyelinCheckException: fuse.cpp:12: CHECK(is_odd()) failed."
SHAPES_DIFFER = "[E] Error Code 4: Shape Error (broadcast dimensions must be conformable)"
AXIS = "Assertion failed: axis >= 0 && axis < nbDims"


def no_kernel(layer):
    return f"[E] Error Code 10: Internal Error (Could not find any implementation for node {layer}.)"


def banner(version, flags=""):
    return f"&&&& RUNNING TensorRT.trtexec [TensorRT v{version}] # trtexec --onnx=m.onnx {flags}"


def missing(op):
    return f"[E] [TRT] 3: getPluginCreator could not find plugin: {op} version: 1"


def only_cause(*lines, trt=None):
    explanation = explain("\n".join(lines), trt=trt)
    (cause,) = explanation.causes
    assert not explanation.unknown
    return cause


def told(*lines, trt=None):
    cause = only_cause(*lines, trt=trt)
    return f"{cause.reason} {cause.fix} {cause.command}"


@pytest.mark.parametrize(
    ("before", "layer", "words"),
    [
        (TOO_LARGE.format(0), FUSED, "needs 3.0 GiB, more than the workspace"),
        (TOO_LARGE.format(0).replace("[W]", "[V]"), FUSED, "3072 MiB"),
        (f"[W] Device memory is insufficient to use tactic.\n{TOO_LARGE.format(0)}", FUSED, "GPU does not have free"),
        (banner(8201), FUSED, "larger workspace"),
        (banner(8502, "--int8"), "conv + PWN(a, b)", "no INT8 kernel"),
        ("", "w + QuantizeLinear_3 + Conv_4", "Q/DQ nodes"),
        (banner(8502, "--useDLACore=1"), FUSED, "given to DLA"),
        ("[I] [TRT] Successfully created plugin: Warp", "/head/Warp", "is a plugin"),
        ("", "TRTBatchedNMS_7", "is a plugin"),
        ("[W] Skipping tactic 0x3e8 due to exception no kernel image is available", "conv", "GPU's architecture"),
        (f"[E] Error Code: 9: Skipping tactic 0x00 due to exception {MYELIN}", FUSED, "bug in TensorRT"),
        ("[V] Skipping tactic 0x00 due to exception something odd", FUSED, "reason that is quoted"),
    ],
)
def test_what_comes_before_tells_why_no_kernel_was_found(before, layer, words):
    said = told(before, no_kernel(layer))
    assert words in said and ("larger workspace" in said) == (words == "larger workspace")


@pytest.mark.parametrize(
    "before",
    [
        "",
        banner(8201, "--workspace=4096"),
        banner(8601),
        "[I] Calibration: \n[I] DLACore: \n[I] [TRT] ---------- Layers Running on DLA ----------",
        TOO_LARGE.format(7),
        f"{TOO_LARGE.format(0)}\n[V] [TRT] =============== Computing costs for {FUSED}",
        f"[01/02/2025-09:00:00] {TOO_LARGE.format(0)}",
    ],
)
def test_a_cause_that_the_log_does_not_show_is_not_guessed(before):
    cause = only_cause(before, f"[01/02/2025-09:10:00] {no_kernel(FUSED)}")
    assert "does not say why" in cause.reason and cause.command.startswith("onnxfix reduce MODEL")
    assert not cause.evidence


def test_a_skipped_tactic_is_harmless_only_while_the_build_does_not_fail():
    skipped = TOO_LARGE.format(0)
    failed = explain(f"{skipped}\n{no_kernel(FUSED)}")
    assert not failed.harmless and "> Skipping tactic 0" in render(failed)
    assert not explain(f"{skipped}\n&&&& FAILED TensorRT.trtexec").harmless
    passed = explain(f"[E] Error Code 2: OutOfMemory (no further information)\n{skipped}\n&&&& PASSED")
    assert passed.harmless and not passed.causes


@pytest.mark.parametrize(
    ("flags", "layer", "ending"),
    [("", FUSED, "8.6.1"), ("--fp16", FUSED, "--precision fp16"), ("--int8", "QuantizeLinear_1", "--precision int8")],
)
def test_reduce_is_to_build_as_the_log_did(flags, layer, ending):
    assert only_cause(banner(8601, flags), no_kernel(layer)).command.endswith(ending)


def test_an_unknown_error_of_the_builder_gets_reduce_and_one_of_the_parser_check():
    assert explain("[E] Error Code 2: Internal Error (odd)").unknown[0].command.startswith("onnxfix reduce")
    assert explain("In node 3 (importPad): INVALID_NODE: odd").unknown[0].command.startswith("onnxfix check")


def test_what_follows_from_a_definite_cause_is_not_a_second_one():
    lines = ["[E] Unsupported SM: 0x809", no_kernel("conv"), "Segmentation fault", "RuntimeError: giving up"]
    assert "architecture" in told(*lines)
    assert len(explain("\n".join(lines)).consequences) == 3


def test_the_errors_of_a_half_parsed_network_are_no_causes():
    refusal = "In node 5 (parseGraph): INVALID_GRAPH: Assertion failed: ctx->tensors().count(inputName)"
    assert "never registered" in told(refusal, SHAPES_DIFFER, "[E] Network validation failed.")


def test_an_old_engine_is_not_the_cause_where_another_is_being_built():
    stale = "ERROR: [TRT]: 1: Error Code 1: Serialization (Version tag does not match.)"
    assert "another release" in told(stale)
    assert "Myelin" in told(stale, "INFO: Trying to create engine from model files", f"ERROR: {MYELIN}")


@pytest.mark.parametrize(
    ("trt", "op", "words"),
    [("6.0", "Flatten", "5.1 and 6.0"), ("7.2", "Flatten", "Flatten's axis"), ("7.2", "Gather", "does not have")],
)
def test_one_assertion_means_something_else_in_each_release(trt, op, words):
    said = told(f"While parsing node number 3 [{op}]:", f"[8] {AXIS}", trt=trt)
    assert words in said and ("5.1" in said) == (trt == "6.0")


def test_the_log_s_own_wording_rules_a_release_out():
    assert "5.1" not in told("ERROR: onnx2trt_utils.cpp:188 In function convertAxis:", f"[8] {AXIS}")


def test_a_verbose_log_names_the_node_that_an_old_parser_does_not():
    started, failed = "[V] [TRT] Parsing node: flat [Flatten]", f"ERROR: a.cpp:1 In function convertAxis:\n[8] {AXIS}"
    cause = only_cause(started, failed)
    assert (cause.op, cause.node) == ("Flatten", "flat")
    assert not only_cause(started, "[V] [TRT] flat [Flatten] outputs: [y -> (1)]", failed).op


def test_a_profile_is_advised_only_where_one_is_in_play():
    assert "--min-shape" in told(banner(8601, "--minShapes=x:1x3"), SHAPES_DIFFER)
    while_parsing = told(banner(8601, "--minShapes=x:1x3"), SHAPES_DIFFER, "[E] Failed to parse onnx file")
    for said in (while_parsing, told(SHAPES_DIFFER)):
        assert "do not fit" in said and "profile" not in said and "-shape" not in said


@pytest.mark.parametrize("library", plugin_libraries(), ids=lambda library: library.project)
def test_a_known_project_s_library_is_named(library):
    for trt in (None, "8.2", "11.1"):
        assert f"{library.project}'s {library.file}" in told(missing(library.plugins[0]), trt=trt)
    assert library.file in told(
        f"[E] IPluginRegistry::getCreator: Error Code 4: Cannot find plugin: {library.plugins[0]}"
    )


@pytest.mark.parametrize(
    ("op", "trt", "words"),
    [
        ("GridSample", "8.2", "the first that has one is TensorRT 8.5"),
        ("Det", "8.2", "none was meant"),
        ("EfficientNMS_TRT", "7.2", "this release does not"),
        ("EfficientNMS_TRT", "8.2", "init_libnvinfer_plugins"),
        ("ScatterND", "7.2", "no importer"),
        ("ScatterND", "8.0", "init_libnvinfer_plugins"),
        ("FusedConv", "8.6", "onnxruntime's own"),
        ("MatMulInteger", "8.6", "QDQ format"),
        ("Warp", "8.6", "Load the plugin library"),
        ("Warp", "7.0", "does not look for a plugin"),
    ],
)
def test_a_missing_plugin_is_told_from_a_missing_operator(op, trt, words):
    said = told(missing(op), trt=trt)
    assert words in said and ("none was meant" in said) == (op in ("GridSample", "Det") or words == "no importer")


def test_a_plugin_that_was_sought_and_never_missed_is_no_cause():
    sought = "[I] [TRT] No importer registered for op: Warp. Attempting to import as plugin."
    assert only_cause(sought).op == "Warp"
    assert not explain(f"{sought}\n[I] Finished parsing network model").causes


def test_a_release_without_a_table_rules_nothing_out():
    assert "axis 0" in told("TensorRT version 5.0.6", AXIS)
