import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.support import onnxfix, refusal, save, save_fixable


def models(line):
    return [Path(each["model"]).as_posix() for each in onnxfix(f"{line} --trt 7.1 --format json").json["models"]]


def test_an_unreadable_model_does_not_hide_the_others():
    Path("cut.onnx").write_bytes(Path("clean.onnx").read_bytes()[:-9])
    run = onnxfix("check . --trt 7.1 -j2")
    assert (run.status, run.err.count("\n")) == (2, 1)
    assert "cut.onnx" in run.err
    verdicts = [line.split()[:2] for line in run.out.splitlines()[-5:-1]]
    assert verdicts == [
        ["blocked.onnx", "blocked"],
        ["clean.onnx", "works"],
        ["cut.onnx", "failed"],
        ["fixable.onnx", "after"],
    ]
    assert run.out.endswith("4 models: 1 passed, 3 failed.\n")


@pytest.mark.parametrize("command", ["check", "repair --no-build"])
def test_parallel_gives_the_same_as_one_by_one(command):
    one, many = (onnxfix(f"{command} . --trt 7.1 --format json -j{jobs}") for jobs in (1, 3))
    assert (one.status, one.json["ok"], len(one.json["models"])) == (1, False, 3)
    assert many == one


@pytest.mark.skipif(sys.platform != "linux", reason="the workers must inherit the patch")
def test_a_killed_worker_fails_only_its_model():
    script = """
import os
os.environ["OPENBLAS_NUM_THREADS"] = "1"
from onnxfix import cli
from onnxfix.model import reader
load = reader.load
reader.load = lambda path: os.kill(os.getpid(), 9) if "blocked" in str(path) else load(path)
cli.run("check . --trt 7.1 -j2 --format json".split())
"""
    blocked, clean, fixable = json.loads(subprocess.check_output([sys.executable, "-c", script]))["models"]
    assert "SIGKILL" in blocked["error"]
    assert (clean["ok"], fixable["repairable"]) == (True, True)


def test_folders_and_globs_leave_out_what_is_not_a_source():
    for name in ("a.onnx", "deep/B.ONNX", "a.trt7.1.onnx", "a.trtrtx.rest.onnx", ".git/c.onnx", "site-packages/d.onnx"):
        save(f"m/{name}")
    Path("m/notes.txt").write_text("not a model")
    assert models("check m") == models("check m/**/*") == ["m/a.onnx", "m/deep/B.ONNX"]
    assert models("check m/*.onnx m/../m/a.onnx") == ["m/a.onnx"]
    assert models("check m/*.trt7.1.onnx") == ["m/a.trt7.1.onnx"]
    assert models("check m/a.onnx m/a.trt7.1.onnx") == ["m/a.onnx", "m/a.trt7.1.onnx"]
    assert models("repair --dry-run m/a.onnx m/a.trt7.1.onnx") == ["m/a.onnx"]


def test_a_second_repair_of_a_folder_makes_no_more_files():
    save_fixable("m/a.onnx")
    for _ in range(2):
        assert onnxfix("repair m --trt 7.1 --no-build --no-verify").status == 0
    assert sorted(os.listdir("m")) == ["a.onnx", "a.trt7.1.onnx"]  # noqa: PTH208


def test_nothing_to_check_is_not_a_pass():
    Path("m").mkdir()
    assert "no ONNX model is in the folder m: name the .onnx" in refusal("check m --trt 7.1")
    assert "no ONNX model matches" in refusal("check m/*.onnx --trt 7.1")
    save("m/a.trt7.1.onnx")
    assert "other than repaired ones such as a.trt7.1.onnx" in refusal("check m --trt 7.1")


def test_a_worker_that_dies_while_the_jobs_are_handed_out_fails_no_model():
    script = """if True:
        from concurrent.futures import ProcessPoolExecutor, process
        from onnxfix import cli

        submit, calls = ProcessPoolExecutor.submit, []

        def only_the_first(*arguments):
            calls.append(arguments)
            if len(calls) > 1:
                raise process.BrokenProcessPool
            return submit(*arguments)

        ProcessPoolExecutor.submit = only_the_first
        raise SystemExit(cli.run("check clean.onnx fixable.onnx --trt 10.3 --jobs 2 --format json".split()))"""
    models = json.loads(subprocess.check_output([sys.executable, "-c", script]))["models"]
    assert [each["ok"] for each in models] == [True, True]
