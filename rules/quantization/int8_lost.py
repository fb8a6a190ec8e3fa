"""The repair computes a quantized model in floats, so its engine is no faster or smaller than a float model's.

TensorRT quantizes only symmetrically, with scales that are stored in the model. For anything else, floats are the only
way to the same results. `--precision int8` lets the results change, and keeps asymmetric Q/DQ and QOperator models in
INT8. It can't help with dynamic quantization, which has no stored scales, or with types that the release lacks.
"""

ID = "int8-lost"
