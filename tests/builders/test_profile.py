import numpy as np
import onnx
import pytest
from onnx.helper import make_node

from onnxfix import OnnxfixError
from onnxfix.builders.base import Exported
from onnxfix.builders.comparison import compare_engine
from onnxfix.builders.model_inputs import ModelInput, model_inputs
from onnxfix.builders.profile import GUESSES, describe, make_profile
from onnxfix.settings import Settings

from .models import counted_loop, save, value


def profile_of(dims_by_name, **options):
    inputs = [ModelInput(name, tuple(dims)) for name, dims in dims_by_name.items()]
    return make_profile(inputs, Settings(**{"inputs": {}, **options}), GUESSES[0])


@pytest.mark.parametrize(
    ("dims", "largest"),
    [
        (["N", "C", "H", "W"], (4, 3, 224, 224)),
        (["", "", "", 3], (4, 224, 224, 3)),
        ([3, "H", "W"], (3, 224, 224)),
        (["time", "batch_size", 20], (32, 4, 20)),
        (["N", "L", 64], (4, 32, 64)),
        ([1, 1, "D", "H", "W"], (1, 1, 32, 32, 32)),
    ],
)
def test_guesses(dims, largest):
    profile = profile_of({"x": dims, "fixed": [1, 2]})
    assert list(profile.ranges) == ["x"] and profile.ranges["x"][2] == largest and profile.guessed == ("x",)


def test_a_message_names_a_few_of_many_inputs():
    profile = profile_of({name: ["N"] for name in "abcde"})
    assert describe(profile, profile.guessed) == "a=1 to 4, b=1 to 4, c=1 to 4 and 2 more"


def test_a_shared_dimension_follows_the_input_that_was_given():
    profile = profile_of(
        {"mask": ["N", "L"], "ids": ["N", "L"]}, opt_shapes={"ids": (2, 128)}, max_shapes={"ids": (8, 512)}
    )
    assert profile.ranges["mask"] == profile.ranges["ids"] == ((1, 128), (2, 128), (8, 512))
    assert profile.guessed == ()


def test_guesses_agree_on_a_shared_dimension():
    ranges = profile_of({"tokens": [1, "L"], "positions": ["L"]}).ranges
    assert [bound[1] for bound in ranges["tokens"]] == [bound[0] for bound in ranges["positions"]]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"opt_shapes": {"y": (1, 3)}}, "--opt-shape names 'y'.*inputs are 'x'"),
        ({"max_shapes": {"x": (1, 4)}}, r"--max-shape gives 'x' as 1x4, but the model has \[N, 3\]"),
        ({"min_shapes": {"x": (3,)}}, "--min-shape gives"),
        ({"min_shapes": {"x": (4, 3)}, "max_shapes": {"x": (2, 3)}}, "must not shrink"),
    ],
)
def test_bad_shapes(options, complaint):
    with pytest.raises(OnnxfixError, match=complaint):
        profile_of({"x": ["N", 3]}, **options)


def test_only_values_that_feed_a_shape_make_a_shape_tensor(tmp_path):
    nodes = [
        make_node("Shape", ["like"], ["dims"]),
        make_node("Mul", ["dims", "times"], ["size"]),
        make_node("Expand", ["x", "size"], ["wide"]),
        make_node("Gather", ["wide", "at"], ["y"]),
    ]
    inputs = [value("x", [1]), *(value(name, [1], "int64") for name in ("like", "times", "at"))]
    model = onnx.load(save(tmp_path / "m.onnx", nodes, inputs, [value("y", [1])]))
    assert [each.name for each in model_inputs(model) if each.is_shape_tensor] == ["times"]


@pytest.mark.parametrize(("scans", "shape_tensors"), [(True, ["n"]), (False, [])])
def test_a_trip_count_is_a_shape_tensor_where_it_sizes_an_output(tmp_path, scans, shape_tensors):
    model = onnx.load(counted_loop(tmp_path / "m.onnx", scans))
    assert [each.name for each in model_inputs(model) if each.is_shape_tensor] == shape_tensors


class Engine:
    def __init__(self, compute):
        self.compute = compute

    def run(self, profile, feed, output_types):
        return Exported({"y": self.compute(feed).astype(np.float64)}), ""


def compared(model, compute, **options):
    model, settings = onnx.load(model), Settings(**{"inputs": {}, **options})
    inputs = model_inputs(model)
    return compare_engine(Engine(compute), model, inputs, make_profile(inputs, settings, GUESSES[0]), settings)[0]


def test_the_engine_runs_on_the_profile_s_shape_values(tmp_path):
    inputs = [value("x", [1, 1]), value("size", [2], "int64")]
    model = save(tmp_path / "m.onnx", [make_node("Expand", ["x", "size"], ["y"])], inputs, [value("y", ["H", "W"])])
    assert compared(model, lambda feed: np.tile(feed["x"], (5, 7)), opt_shapes={"size": (5, 7)}).ok


@pytest.mark.parametrize(("tipped", "status"), [(5, "verified"), (50, "failed")])
def test_a_few_classes_of_a_mask_may_differ(tipped, status, tmp_path):
    node = make_node("ArgMax", ["x"], ["y"], keepdims=0)
    model = save(tmp_path / "m.onnx", [node], [value("x", [2, 1000])], [value("y", [1000], "int64")])
    assert compared(model, lambda feed: feed["x"].argmax(0) ^ (np.arange(1000) < tipped)).status == status
