"""With `--precision fp16`, TensorRT 11 and TensorRT-RTX need the model itself in FP16: they have no `--fp16`.

`repair` converts the weights and the layers, and keeps in FP32 what would overflow, vanish or stray. It decides that
from the graph and from a run in onnxruntime. A model that onnxruntime can't run is not converted, which is an error:
pass `--inputs` that it takes.
"""

ID = "fp16-conversion"
