"""Repair a detector, append TensorRT's NMS plugin to it with graphsurgeon, and check the result."""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnx_graphsurgeon as gs

import onnxfix

MODEL = Path(__file__).parent.parent / "sample_models" / "ssd_mobilenet.onnx"
OUTPUT = Path("exports") / "ssd_with_plugin.onnx"
JETPACK = "4.6.1"
KEPT = 100
DOMAIN = "trt.plugins"  # TensorRT ignores it, and it keeps the model valid ONNX


def append_nms(graph: gs.Graph) -> None:
    scores, boxes = graph.outputs
    batch = boxes.shape[0]
    graph.outputs = [
        gs.Variable("num_detections", np.int32, [batch, 1]),
        gs.Variable("detection_boxes", np.float32, [batch, KEPT, 4]),
        gs.Variable("detection_scores", np.float32, [batch, KEPT]),
        gs.Variable("detection_classes", np.int32, [batch, KEPT]),
    ]
    attributes = {
        "score_threshold": 0.3,
        "iou_threshold": 0.5,
        "max_output_boxes": KEPT,
        "background_class": 0,
        "score_activation": 0,
        "box_coding": 0,
    }
    graph.nodes.append(gs.Node("EfficientNMS_TRT", "nms", attributes, [boxes, scores], graph.outputs, DOMAIN))
    graph.import_domains = [*graph.import_domains, onnx.helper.make_opsetid(DOMAIN, 1)]
    graph.cleanup().toposort()


def main() -> int:
    OUTPUT.parent.mkdir(exist_ok=True)
    repaired = onnxfix.repair(MODEL, OUTPUT.with_name("ssd_repaired.onnx"), jetpack=JETPACK, build=False)
    graph = repaired.to_graph()
    append_nms(graph)

    # This holds the node's attributes, shapes and outputs to that release's plugin.
    report = onnxfix.check(graph, jetpack=JETPACK)
    for finding in report.findings:
        if finding.severity != "info":
            print(f"{finding.severity}: {finding.message}")
    if not report.ok:
        return 1
    onnx.save(gs.export_onnx(graph), OUTPUT)
    print(f"Wrote {OUTPUT}, in which the rules see no error for TensorRT {report.trt}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
