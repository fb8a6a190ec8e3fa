"""Train a small segmentation network for a few steps, export it, and make the export fit the robot's TensorRT."""

from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

import onnxfix


class Segmenter(nn.Module):
    """TensorRT 7.1 has neither HardSwish nor LayerNormalization, and can't resize to a size that is computed."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 16, 3, stride=2, padding=1), nn.Hardswish())
        self.norm = nn.LayerNorm(16)
        self.classes = nn.Conv2d(16, 2, 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        x = self.norm(self.features(image).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        return functional.interpolate(self.classes(x), size=image.shape[-2:], mode="nearest")


def batch() -> tuple[torch.Tensor, torch.Tensor]:
    """Patches of random colour. The task is to mark the red ones."""
    images = functional.interpolate(torch.rand(8, 3, 4, 4), scale_factor=8)
    return images, (images[:, 0] > 0.5).long()


def main() -> None:
    torch.manual_seed(0)
    model = Segmenter()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for step in range(1, 31):
        images, labels = batch()
        loss = functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 10 == 0:
            print(f"step {step}: loss {loss.item():.3f}")

    model.eval()
    path = Path("exports/segmenter.onnx")
    path.parent.mkdir(exist_ok=True)
    torch.onnx.export(
        model,
        (images,),
        path,
        input_names=["image"],
        output_names=["scores"],
        dynamic_axes={"image": {0: "batch"}, "scores": {0: "batch"}},
        opset_version=17,
        dynamo=False,  # the newer exporter works too, but also needs onnxscript
    )
    onnxfix.post_export(path, inputs=images, expected=model(images))


if __name__ == "__main__":
    main()
