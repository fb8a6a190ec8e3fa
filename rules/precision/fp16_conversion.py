"""With `--precision fp16`, TensorRT 11 and TensorRT-RTX need the model itself in FP16: they have no `--fp16`.

`repair` converts the weights and the layers, and keeps in FP32 what would overflow, vanish or stray. It decides that
from the graph and from a run in onnxruntime. A model that onnxruntime can't run is not converted, which is an error:
pass `--inputs` that it takes. On any release, it is a warning where under half of the multiply-adds end up in FP16,
unless the model is quantized, or too small to gain from it.
"""

ID = "fp16-conversion"
