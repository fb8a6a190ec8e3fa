import logging
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxfix
from tests.cli.conftest import no_builder, project  # noqa: F401
from tests.support import ops, random

pytestmark = pytest.mark.usefixtures("no_builder")
IMAGES = random(2, 3, 64, 64)


def hardswish(x):
    return x * np.clip(x / 6 + 0.5, 0, 1)


def test_a_user_with_no_logging_sees_the_summary_and_torch_is_not_imported():
    script = (
        "import onnxfix, sys; onnxfix.post_export('fixable.onnx', '7.1', build=False); print('torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "False\n"
    assert done.stderr.startswith("onnxfix: fixable.onnx for TensorRT 7.1: 2 errors")
    assert "OK, predicted" in done.stderr
    assert "HardSwish" not in ops(onnx.load("fixable.trt7.1.onnx"))


def test_logging_takes_the_summary_or_silences_it(caplog, capsys):
    with caplog.at_level(logging.INFO, "onnxfix"):
        onnxfix.post_export("clean.onnx", "7.1")
    with caplog.at_level(logging.ERROR, "onnxfix"):
        onnxfix.post_export("clean.onnx", "7.1")
    assert caplog.text.count("OK, predicted") == 1
    assert "trtexec --onnx=clean.trt7.1.onnx" in caplog.text
    assert capsys.readouterr().err == ""


def test_the_exception_is_the_findings():
    with pytest.raises(onnxfix.NotDeployableError, match=r"error: NonZero at node 1") as raised:
        onnxfix.post_export(Path("blocked.onnx"), trt="7.1")
    assert raised.value.result.remaining[0].message in str(raised.value)
    assert "\x1b" not in str(raised.value)


def test_an_export_that_matches_its_framework():
    result = onnxfix.post_export("fixable.onnx", "7.1", inputs=IMAGES, expected=hardswish(hardswish(IMAGES).clip(0)))
    assert (result.ok, result.framework.ok, result.verification.ok) == (True, True, True)


def test_an_export_that_differs_from_its_framework_is_not_written():
    with pytest.raises(onnxfix.NotDeployableError, match="does not compute what the framework does") as raised:
        onnxfix.post_export("fixable.onnx", "7.1", inputs=(IMAGES,), expected={"y": IMAGES})
    assert raised.value.result.framework.status == "failed"
    assert not Path("fixable.trt7.1.onnx").exists()


def test_the_config_file_fills_in_and_keywords_win():
    Path("onnxfix.toml").write_text("jetpack = '4.6.1'\nverify = false")
    result = onnxfix.post_export("clean.onnx")
    assert (result.output, result.verification.status) == (Path("clean.trt8.2.onnx"), "skipped")
    assert onnxfix.post_export("clean.onnx", "7.1", verify=True).verification.ok


@pytest.mark.parametrize(
    ("path", "options", "cause"),
    [("clean.onnx", {"expected": IMAGES}, "needs inputs="), (onnx.ModelProto(), {}, "path"), ("gone.onnx", {}, "gone")],
)
def test_a_bad_call(path, options, cause):
    with pytest.raises(onnxfix.OnnxfixError, match=cause):
        onnxfix.post_export(path, "7.1", **options)


@pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
def test_example():
    shutil.copytree(Path(__file__).parent.parent / "examples", "repo")
    done = subprocess.run([sys.executable, "train.py"], cwd="repo", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Framework  verified" in done.stderr
    assert not onnxfix.check("repo/exports/segmenter.onnx", "7.1").ok
    assert onnxfix.check("repo/exports/segmenter.trt7.1.onnx", "7.1").ok
