"""With `--precision fp16`, an output may stray from FP32, and nothing could be done about it.

`repair` runs the model with every float rounded, as the builder is free to do. From 8.4 it keeps the nodes to blame in
FP32. Before, trtexec can pin no layer, so it names them: a warning where an output is off by over 1% of its magnitude,
and an error over 5%. It also warns of a part of the model that onnxruntime could not run.

Seeded inputs can mislead either way, so measure on real ones with `--inputs`. Two things that only they show are
warnings: harm that inputs between 0 and 1 do not repeat, and a few stray values in a large model that magnifies
rounding errors even in FP32.
"""

ID = "fp16-accuracy"
