"""Export a model as its users do: `export_model.py NAME OUT.onnx`. It needs export-requirements.txt."""

import os
import shutil
import sys
from pathlib import Path

import torch

SIDE = 320


def rt_detr(output: Path) -> None:
    """RT-DETR-L by Ultralytics' own exporter. The weights are random, which does not change the graph."""
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_CONFIG_DIR=str(output.parent))
    os.chdir(output.parent)  # the exporter writes to the working folder
    from ultralytics import RTDETR

    torch.manual_seed(0)
    detector = RTDETR("rtdetr-l.yaml")
    # Many weights start out as all zeros or ones, and the exporter would merge those that are equal.
    for parameter in detector.model.parameters():
        parameter.data += 0.01 * torch.randn_like(parameter)
    shutil.move(detector.export(format="onnx", imgsz=SIDE), output)


def detr(output: Path) -> None:
    """Facebook's DETR with a ResNet-50, by torch.onnx.export, which writes the weights as external data."""
    from transformers import DetrForObjectDetection

    class Detections(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.detector = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")

        def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            found = self.detector(images)
            return found.logits, found.pred_boxes

    example = (torch.zeros(1, 3, SIDE, SIDE),)
    torch.onnx.export(Detections().eval(), example, output, input_names=["images"], output_names=["logits", "boxes"])


def resnet_18(output: Path) -> None:
    import timm

    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    torch.onnx.export(network, (torch.zeros(1, 3, 224, 224),), output, input_names=["images"], output_names=["logits"])


def whisper_encoder(output: Path) -> None:
    from transformers import WhisperModel

    encoder = WhisperModel.from_pretrained("openai/whisper-tiny").encoder.eval()
    torch.onnx.export(encoder, (torch.zeros(1, 80, 3000),), output, input_names=["features"], output_names=["states"])


def t5(output: Path) -> None:
    """The first two layers of T5-small's encoder and of its decoder, with dynamic lengths and no cache."""
    from transformers import T5ForConditionalGeneration

    class Logits(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.t5 = T5ForConditionalGeneration.from_pretrained(
                "google-t5/t5-small", num_layers=2, num_decoder_layers=2
            )

        def forward(self, source: torch.Tensor, mask: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
            return self.t5(input_ids=source, attention_mask=mask, decoder_input_ids=target, use_cache=False).logits

    lengths = {"input_ids": "source", "attention_mask": "source", "decoder_input_ids": "target"}
    example = tuple(torch.ones(2, 5 + (length == "source"), dtype=torch.long) for length in lengths.values())
    dynamic = [{0: "batch", 1: length} for length in lengths.values()]
    with torch.no_grad():
        torch.onnx.export(
            Logits().eval(), example, output, input_names=list(lengths), output_names=["logits"], dynamic_shapes=dynamic
        )


EXPORTS = {"rt-detr": rt_detr, "detr": detr, "resnet-18": resnet_18, "whisper": whisper_encoder, "t5": t5}

if __name__ == "__main__":
    name, path = sys.argv[1:]
    EXPORTS[name](Path(path).resolve())
