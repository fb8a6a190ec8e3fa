import os
from pathlib import Path

import pytest

from onnxfix import config
from tests.cli.support import onnxfix, refusal


def write(text, name="onnxfix.toml"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)


def release(line="check clean.onnx"):
    return onnxfix(f"{line} --format json").json["trt"]


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ('trt = "7.1"', "onnxfix.toml", "7.1"),
        ("trt = 7.1", "onnxfix.toml", "7.1"),
        ("trt = 8.0", "onnxfix.toml", "8.0"),
        ("trt = 10.1", "onnxfix.toml", "10.1"),
        ("trt = '10.10'", "onnxfix.toml", "10.10"),
        ("jetpack = 4.6", "onnxfix.toml", "8.0"),
        ("\ufeff# robot\r\ntrt = 7.1\r\n", "onnxfix.toml", "7.1"),
        ("# caméra\ntrt = 7.1".encode("cp1252"), "onnxfix.toml", "7.1"),
        ("trt = 7.1\r\n".encode("utf-16"), "onnxfix.toml", "7.1"),
        ("# robot\rtrt = 7.1\r", "onnxfix.toml", "7.1"),
        ("[tool.onnxfix]\ntrt = 7.1", "onnxfix.toml", "7.1"),
        ("[project]\nname = 'x'\n[tool.onnxfix]\ndeepstream = 6.2", "pyproject.toml", "8.5"),
    ],
)
def test_a_file_as_people_save_it(text, name, expected):
    write(text, name)
    assert release() == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("trt = 10.10", 'trt = 10.10 is ambiguous, since as a number it is 10.1: write "10.10" or "10.1"'),
        ("jetpack = 4.6.1\n", 'Write jetpack = "4.6.1"'),
        ("trt = rtx", 'Write trt = "rtx"'),
        ("trt: 7.1\r\n", 'Write trt = "7.1"'),
        ("trt = \u201c7.1\u201d", 'Write trt = "7.1"'),
        ("trt =\xa07.1", "\\xa0"),
        ("cast-io = True", "Write cast-io = true"),
        ('models = ["exports\\model.onnx"]', "Write paths with /"),
        ("plugins = ['Caméra']".encode("cp1252"), "save the file as UTF-8"),
        ("cast-io = true\ncast_io = false", "set twice"),
        ("modles = []", "unknown key 'modles': did you mean models?"),
        ("TRT = 7.1", "did you mean trt?"),
        ("tensorrt = 7.1", "did you mean trt?"),
        ("cast-io = 'false'", "cast-io takes true or false"),
        ("plugins = [1]", "plugins takes text"),
        ("opset = 11.5", "opset takes a whole number"),
        ("precision = 'int4'", "precision takes fp32, fp16 or int8"),
        ("shapes = '1x3'", "shapes takes a table"),
        ("[shapes]\ninput = '1x3'\ntrt = 7.1", "move that line above"),
        ("[per-model.a]\nmodels = []", "belongs above"),
        ("[per-model.a.onnx]\ntrt = 7.1", 'per-model."exports/net.onnx"'),
    ],
)
def test_a_mistake_is_named(text, cause):
    write(text)
    message = refusal("check clean.onnx")
    assert message.startswith("onnxfix: onnxfix.toml")
    assert cause in message


def test_a_bare_command_does_the_job_from_any_folder(monkeypatch):
    write("trt = 7.1\nmodels = ['fix*.onnx']\nbuild = false\nshapes = { input = [2, 3, 64, 64] }")
    write("[project]\nname = 'other'\ndependencies = ['onnxfix']", "src/pyproject.toml")
    monkeypatch.chdir("src")
    assert onnxfix("check").status == 1
    (result,) = onnxfix("repair --format json").json["models"]
    assert (result["ok"], result["build"]) == (True, None)
    assert Path(result["output"]) == Path("../fixable.trt7.1.onnx")
    assert result["verification"]["runs"][0] == {"input": [2, 3, 64, 64]}


def test_flags_win():
    write("trt = 7.1\nfail-on = 'warning'\nplugins = ['NonZero']")
    assert release("check clean.onnx --jetpack 6.2") == "10.3"
    assert onnxfix("check blocked.onnx --fail-on error").status == 0
    assert onnxfix("check blocked.onnx --fail-on error --plugin Other").status == 1


def test_which_file_is_read():
    write("[tool.onnxfix]\ntrt = 8.2", "pyproject.toml")
    write("trt = 7.1")
    write("trt = 8.6", "other/board.toml")
    assert (release(), release("check clean.onnx --config other/board.toml")) == ("7.1", "8.6")
    assert "can't read nowhere.toml" in refusal("check clean.onnx --config nowhere.toml")


def test_the_search_stops_at_the_root_of_the_repository(monkeypatch):
    write("trt = 7.1")
    Path("repo/src").mkdir(parents=True)
    monkeypatch.chdir("repo/src")
    assert config.load().shared == {"trt": "7.1"}
    write("gitdir: elsewhere", "../.git")  # a file, as in a worktree or a submodule
    assert config.load().path is None
    write("trt = 8.2", "../onnxfix.toml")
    assert config.load().shared == {"trt": "8.2"}


@pytest.mark.skipif(os.name != "posix", reason="needs owners")
@pytest.mark.parametrize("name", ["onnxfix.toml", "pyproject.toml"])
def test_another_users_file_is_read_only_when_named(name, monkeypatch, caplog):
    write("[tool.onnxfix]\ntrt = 7.1", name)
    monkeypatch.setattr(os, "geteuid", lambda: Path(name).stat().st_uid + 1)
    assert config.load().path is None
    assert f"'{name}' belongs to another user" in caplog.text
    assert release(f"check clean.onnx --config {name}") == "7.1"


@pytest.mark.parametrize("key", ["trtexec", "build-on", "[per-model.'clean.onnx']\ntrtexec"])
def test_check_runs_no_command_from_a_file_that_it_only_found(key, monkeypatch):
    asked = []
    monkeypatch.setattr("onnxfix.builders.installed_release", lambda settings: asked.append(settings) or "8.4.1")
    write(f"{key} = 'command'")
    assert "names a builder but no release" in refusal("check clean.onnx")
    assert (release("check clean.onnx --trt 7.1"), asked) == ("7.1", [])
    assert (release("check clean.onnx --config onnxfix.toml"), len(asked)) == ("8.4", 1)


@pytest.mark.parametrize(
    ("model", "setting", "passes"), [("fixable", "select = ['view-to-flatten']", False), ("blocked", "cut = 'a'", True)]
)
def test_check_and_repair_read_the_file_alike(model, setting, passes):
    write(f"trt = 7.1\n{setting}")
    assert onnxfix(f"check {model}.onnx --format json").json["repairable"] == passes
    assert onnxfix(f"repair {model}.onnx --dry-run --format json").json["ok"] == passes


def test_check_says_that_it_cut_the_model_and_does_not_cut_a_repaired_one_again():
    write("trt = 7.1\ncut = 'a'\nbuild = false\nverify = false")
    assert "Only the part up to a was checked" in onnxfix("check blocked.onnx").out
    assert onnxfix("repair blocked.onnx").status == onnxfix("check blocked.trt7.1.onnx").status == 0


def test_a_broken_pyproject_of_another_tool_is_not_our_concern():
    write("[project", "pyproject.toml")
    assert release("check clean.onnx --trt 7.1") == "7.1"


def test_settings_are_layered_and_paths_follow_the_file():
    write("", "robot/trtexec")
    write(
        """trt = 7.1
        cast_io = true
        inputs = "in.npz"
        trtexec = "trtexec"
        shapes = { input.1 = "1x3", mask = [1, 2] }
        [per-model."exports/det*.onnx"]
        jetpack = "4.6.1"
        shapes = { mask = "4x4" }""",
        "robot/onnxfix.toml",
    )
    project = config.load(Path("robot/onnxfix.toml"))
    assert project.keywords("robot/exports/detector.onnx", {"cast_io": False}) == {
        "jetpack": "4.6.1",
        "cast_io": False,
        "inputs": Path("robot/in.npz"),
        "trtexec": str(Path("robot/trtexec").absolute()),
        "shapes": {"input.1": (1, 3), "mask": (4, 4)},
    }
    assert project.keywords("exports/detector.onnx", {})["trt"] == "7.1"
