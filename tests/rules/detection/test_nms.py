import numpy as np
import onnx
import pytest

import onnxfix
from corpus.edges import with_floats_rounded
from tests.cli.support import onnxfix as command
from tests.support import errors, findings, ops, repair, run

from .detectors import candidates, detector, filled_up, plain, ragged
from .plugins import EfficientNMS_TRT, run_with_plugins

LAYERS = {
    "7.1": "BatchedNMS_TRT",
    "7.2": "BatchedNMSDynamic_TRT",
    "8.0": "EfficientNMS_TRT",
    "8.2": "EfficientNMS_TRT",
    "8.5": "NonMaxSuppression",
    "10.3": "NonMaxSuppression",
}


def padded(proto, trt, **options):
    result, after = repair(proto, trt, nms=True, verify=True, **options)
    assert result.ok and result.verification.ok, (result.remaining, result.verification.message)
    return after


def assert_same_detections(proto, after, arrays, share=1e-5):
    wanted = run(proto, arrays)
    got = run(after, arrays) if "NonMaxSuppression" in ops(after) else run_with_plugins(after, arrays)
    if len(got) > len(wanted):
        (count,) = got.pop()
        assert not any(rows[count:].any() for rows in got)
        got = [rows[:count] for rows in got]
    for old, new in zip(wanted, got, strict=True):
        assert old.shape == new.shape
        np.testing.assert_allclose(new, old, rtol=share)


@pytest.mark.parametrize("trt", LAYERS)
@pytest.mark.parametrize("make", [plain, filled_up, ragged])
def test_none_a_few_and_too_many_detections_are_the_originals(make, trt):
    after = padded(make(), trt)
    assert ops(after).count(LAYERS[trt]) == 1 and not {"NonZero", "If"} & set(ops(after))
    assert all(dim.dim_value for info in after.graph.output for dim in info.type.tensor_type.shape.dim)
    for passing in (0, 1, 5, 150):
        assert_same_detections(make(), after, candidates(passing, seed=passing))
    again, twice = repair(after, trt, nms=True)
    assert (again.report.ok, again.fixes, twice) == (True, [], after)


def test_a_fixed_output_stays_and_others_get_a_count():
    assert padded(filled_up(), "8.2").graph.output == filled_up().graph.output
    names = [info.name for info in padded(ragged(), "8.2").graph.output]
    assert names == ["out_boxes", "out_scores", "labels", "num_detections"]


def test_boxes_by_their_centres():
    arrays = candidates(100)
    assert_same_detections(plain(1), padded(plain(1), "7.1"), arrays)


@pytest.mark.parametrize("trt", ["7.1", "8.2", "8.5"])
def test_at_the_thresholds_themselves_onnx_decides(trt):
    arrays = candidates(0)
    arrays["boxes"][:3] = [[0, 0, 4, 4], [0, 0, 4, 2], [9, 9, 10, 10]]  # the first two have an IoU of 0.5
    arrays["scores"][:3, 0] = [0.9, 0.8, 0.3]
    assert_same_detections(plain(), padded(plain(), trt), arrays)


def test_several_images_and_negative_scores():
    body = "selected = NonMaxSuppression(boxes, scores, most, iou)"
    proto = detector("int64[?,3] selected", body, "float[2,30,4] boxes, float[2,3,30] scores", most=[4])
    arrays = candidates(90)
    arrays = {"boxes": arrays["boxes"].reshape(2, 30, 4), "scores": arrays["scores"].reshape(2, 3, 30) - 2}
    assert_same_detections(proto, padded(proto, "8.2"), arrays)


def test_a_count_that_the_model_gives_is_the_real_one():
    body = "s = Gather<axis=1>(scores, first) m = Greater(s, least) kept = Compress<axis=0>(boxes, m) n = Shape(kept)"
    proto = detector("float[?,4] kept, int64[2] n", body)
    kept, shape, count = run(padded(proto, "8.2"), candidates(30))
    wanted, wanted_shape = run(proto, candidates(30))
    assert (kept[: count[0]].tolist(), shape.tolist()) == (wanted.tolist(), wanted_shape.tolist())


@pytest.mark.parametrize("make", [filled_up, ragged])
def test_in_fp16_the_classes_go_to_the_plugin_in_place_of_their_offsets(make, monkeypatch):
    arrays = {name: array.astype(np.float16).astype(np.float32) for name, array in candidates(150, side=40).items()}
    after = padded(make(), "8.2", precision="fp16", inputs=arrays)
    monkeypatch.setattr(EfficientNMS_TRT, "in_half", True)
    assert_same_detections(make(), with_floats_rounded(after), arrays, share=1e-3)


def test_an_engine_that_is_built_in_fp16_after_all_still_names_the_right_boxes(monkeypatch):
    monkeypatch.setattr(EfficientNMS_TRT, "in_half", True)
    assert_same_detections(plain(), padded(plain(), "8.2"), candidates(150))


def test_the_result_states_the_cap_and_the_thresholds():
    body = "selected = NonMaxSuppression(boxes, scores, most, iou, least)"
    proto = detector("int64[?,3] selected", body, "float[1,5000,4] boxes, float[1,1,5000] scores")
    result, _ = repair(proto, "8.2", nms=True, verify=True)
    said = " ".join(fix.message for fix in result.fixes)
    assert result.verification.ok and "as sets, of 10, 0," in result.verification.message
    assert all(words in said for words in ("best 3,840 candidates", "IoU threshold", "num_detections"))


@pytest.mark.parametrize(
    ("body", "op"),
    [
        ("m = Greater(s, least) k = Compress(s, m) y = Softmax(k)", "Softmax"),
        ("m = Greater(s, least) k = Compress(s, m) y = Slice(k, one, all, zero)", "Slice"),
        ("m = Greater(s, least) k = Compress(s, m) n = Shape(k) v, i = TopK(k, n) y = Cast<to=1>(i)", "Cast"),
        ("m = Greater(s, least) k = Compress(s, m) o = Less(s, least) j = Compress(s, o) y = Add(k, j)", "Add"),
    ],
)
def test_what_needs_the_real_rows_is_declined_at_its_node(body, op):
    proto = detector("float[?] y", body, "float[9] s")
    result, _ = repair(proto, "8.5", nms=True)
    (error,) = (finding for finding in result.remaining if finding.rule == "nms")
    assert not result.ok and error.op == op and "No rewrite" in error.advice


def test_dynamic_sizes_get_the_shape_that_would_do():
    body = "selected = NonMaxSuppression(boxes, scores, most, iou, least)"
    proto = detector("int64[?,3] selected", body, "float[1,N,4] boxes, float[1,3,N] scores")
    assert any("--nms --shape boxes=1x128x4" in error.advice for error in errors(proto, "8.2"))


def test_without_the_flag_nothing_is_padded_and_check_names_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "nms" not in {fix.rule for fix in repair(ragged(), "8.5")[0].fixes}
    onnx.save(ragged(), "m.onnx")
    suggested = command("check m.onnx --trt 8.2").out.splitlines()[-1].strip()
    assert suggested == "onnxfix repair m.onnx --trt 8.2 --nms"
    assert command(suggested.removeprefix("onnxfix") + " --no-build").status == 0


def test_a_limit_for_each_class_loses_detections_on_8_2():
    assert [(error.rule, error.stage) for error in errors(plain(), "8.2")] == [("nms-limits", "result")]
    single = detector("int64[?,3] y", "y = NonMaxSuppression(b, s, most, iou, least)", "float[1,9,4] b, float[1,1,9] s")
    assert [finding.severity for finding in findings(single, "8.2") if finding.rule == "nms-limits"] == ["warning"]


def test_verification_sees_a_wrong_threshold(monkeypatch):
    from onnxfix.rules.detection import _suppression

    real = _suppression._Candidates
    monkeypatch.setattr(_suppression, "_Candidates", lambda *given: real(*given[:3], 0.05, given[4]))
    result, after = repair(ragged(), "8.2", nms=True, verify=True, inputs=candidates(0))
    assert result.verification.status == "failed" and after is None


def test_nms_and_cut_exclude_each_other():
    with pytest.raises(onnxfix.OnnxfixError, match="give one"):
        onnxfix.check(plain(), trt="8.2", nms=True, cut=["s"])
