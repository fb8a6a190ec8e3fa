"""With `--precision fp16`, an output may stray from FP32, and nothing could be done about it.

`repair` runs the model with every float rounded, as the builder is free to do. From 8.4 it keeps the nodes to blame in
FP32. Before, trtexec can pin no layer, so it names them: a warning where an output is off by over 1% of its magnitude,
and an error over 5%. It also warns of a part of the model that onnxruntime could not run.

Seeded inputs can mislead either way, so measure on real ones with `--inputs`. On seeded ones it is only a warning where
inputs between 0 and 1 do not repeat the harm, or where the model magnifies rounding errors even in FP32. A large model
of that kind stays in FP16 if no more than 2% of an output's values stray, and by at most 5%.
"""

ID = "fp16-accuracy"
