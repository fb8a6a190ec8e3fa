import itertools
import random
import re
from html.parser import HTMLParser
from pathlib import Path

import onnx
import pytest

from onnxfix.report import svg
from onnxfix.report.neighbourhood import Box, Neighbourhoods
from onnxfix.results import Finding, Sketch, SketchNode
from tests.cli.support import HOSTILE, onnxfix, save_fixable
from tests.support import model


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_page_is_offline_has_its_parts_and_keeps_names_as_text():
    save_fixable("<img src=x>.onnx", HOSTILE)
    assert onnxfix("repair '<img src=x>.onnx' --trt 7.1 --no-build --report out.html").status == 0
    source = Path("out.html").read_text(encoding="ascii")
    page = Page(source)
    assert not {tag for tag, _ in page.tags} & {"script", "img", "link", "iframe"}
    assert not re.search(r"https?:|url\(|@import", source)
    assert "</title><script>alert(1)</script>\\x1b[2J" in page.text
    assert {"fault", "new", "port"} <= {attributes["class"] for tag, attributes in page.tags if tag == "g"}
    for part in ("Before", "After", "HardSigmoid", "after repair", "Largest difference", "OK, predicted"):
        assert part in page.text


def test_an_fp16_repair_plots_its_tensors_and_keeps_their_names_as_text():
    proto = model("(float[4] w, float[4] h) => (float[4] y) { area = Mul(w, h) y = Div(w, area) }")
    proto.graph.node[0].output[0] = proto.graph.node[1].input[1] = HOSTILE
    onnx.save(proto, "boxes.onnx")
    ranges = "--range w=300:400 --range h=300:400"
    assert onnxfix(f"repair boxes.onnx --trt 8.5 --precision fp16 {ranges} --no-build --report out.html").status == 0
    page = Page(Path("out.html").read_text(encoding="ascii"))
    area, quotient = (attributes for tag, attributes in page.tags if tag == "circle")
    limit = [attributes for tag, attributes in page.tags if tag == "line"][-1]
    assert float(area["cy"]) < float(limit["y1"]) < float(quotient["cy"]) and area["class"] == "single"
    assert "script" not in {tag for tag, _ in page.tags}
    for part in ("FP16 ends at 65504", "2 nodes kept in FP32", "2 -> 2 nodes"):
        assert part in page.text


def test_several_models_share_a_page():
    run = onnxfix("check blocked.onnx missing.onnx --trt 7.1 --format html")
    page = Page(run.out)
    assert run.status == 2
    assert [attributes["href"] for tag, attributes in page.tags if tag == "a"] == ["#model-0", "#model-1"]
    assert "NonZero at node 1" in page.text
    assert "After" not in page.text


def node(op, origin, *inputs, output=None):
    return SketchNode(op, "", inputs, (output or op,), origin)


def around(before, after, origin):
    finding = Finding("r", "error", "parse", "n", "Op", "", True, _origin=origin)
    sides = Neighbourhoods(Sketch(tuple(before), tuple(after), {})).around(finding)
    return [{box.title: box.kind for box in side} for side in sides]


def test_a_folded_node_is_followed_to_what_it_fed():
    ops = ["x", "Shape", "Gather", "Unsqueeze", "Cast", "Div"]
    before = [node(op, n, source) for n, (source, op) in enumerate(itertools.pairwise(ops))]
    old, new = around([*before, node("Upsample", 5, "x", "Div")], [node("Upsample", 5, "x")], 1)
    assert (old["Gather"], old["Div"], old["Upsample"]) == ("fault", "gone", "kept")
    assert new == {"x": "port", "Upsample": "new"}


def test_a_long_rewrite_is_one_box():
    after = [node("Add", 0, f"t{n}", output=f"t{n + 1}") for n in range(300)]
    assert around([node("CumSum", 0, "t0", output="t300")], after, 0)[1] == {"t0": "port", "300 nodes": "new"}


@pytest.mark.parametrize("seed", range(20))
def test_boxes_never_overlap_or_leave_the_picture(seed):
    rng = random.Random(seed)
    # Collapsing a rewrite into one box can make a cycle, so some inputs come from further down.
    boxes = [
        Box("kept", "Op", "", "", tuple(str(rng.randrange(n + 2)) for _ in range(2)), (str(n),)) for n in range(14)
    ]
    picture = svg.draw(boxes, "")
    width, height = map(float, picture.get("viewBox").split()[2:])
    corners = [tuple(map(float, g.get("transform")[10:-1].split())) for g in picture.iter("g")]
    assert all(0 <= x <= width - 150 and 0 <= y <= height - 40 for x, y in corners)
    assert all(abs(a[0] - b[0]) >= 150 or abs(a[1] - b[1]) >= 40 for a, b in itertools.combinations(corners, 2))
