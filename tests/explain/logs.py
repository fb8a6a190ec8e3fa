"""Logs written for these tests, in each program's format. Only the error strings are TensorRT's."""

TRTEXEC_6 = """\
&&&& RUNNING TensorRT.trtexec # trtexec --onnx=net.onnx --verbose
[02/03/2020-10:00:00] [I] === Model Options ===
WARNING: ONNX model has a newer ir_version (0.0.4) than this parser was built against (0.0.3).
WARNING: Your ONNX model has been generated with INT64 weights, while TensorRT does not natively support INT64.
Successfully casted down to INT32.
While parsing node number 2 [Gather -> "{output}"]:
--- Begin node ---
output: "{output}"
op_type: "Gather"
attribute {{
  name: "axis"
}}
--- End node ---
ERROR: onnx2trt_utils.hpp:347 In function convert_axis:
[8] Assertion failed: axis >= 0 && axis < nbDims
[02/03/2020-10:00:01] [E] Failed to parse onnx file
[02/03/2020-10:00:01] [E] Engine could not be created
&&&& FAILED TensorRT.trtexec # trtexec --onnx=net.onnx --verbose
"""

TRTEXEC_8 = """\
&&&& RUNNING TensorRT.trtexec [TensorRT v8201] # trtexec --onnx=net.onnx
[05/06/2022-10:00:00] [W] [TRT] onnx2trt_utils.cpp:366: Your ONNX model has been generated with INT64 weights
[05/06/2022-10:00:00] [I] [TRT] No importer registered for op: Mine. Attempting to import as plugin.
[05/06/2022-10:00:00] [I] [TRT] Successfully created plugin: Mine
[05/06/2022-10:00:00] [I] [TRT] No importer registered for op: GridSample. Attempting to import as plugin.
[05/06/2022-10:00:00] [E] [TRT] 3: getPluginCreator could not find plugin: GridSample version: 1
[05/06/2022-10:00:00] [E] [TRT] ModelImporter.cpp:773: While parsing node number 7 [GridSample -> "warped"]:
[05/06/2022-10:00:00] [E] [TRT] ModelImporter.cpp:774: --- Begin node ---
[05/06/2022-10:00:00] [E] [TRT] ModelImporter.cpp:775: input: "image"
output: "warped"
name: "/warp/GridSample"
op_type: "GridSample"

[05/06/2022-10:00:00] [E] [TRT] ModelImporter.cpp:776: --- End node ---
[05/06/2022-10:00:00] [E] [TRT] ModelImporter.cpp:779: ERROR: builtin_op_importers.cpp:4870 In function \
importFallbackPluginImporter:
[8] Assertion failed: creator && "Plugin not found, are the plugin name, version, and namespace correct?"
[05/06/2022-10:00:00] [E] Failed to parse onnx file
&&&& FAILED TensorRT.trtexec [TensorRT v8201] # trtexec --onnx=net.onnx
"""

DEEPSTREAM = """\
WARNING: Deserialize engine failed because file path: /opt/app/net.engine open error
ERROR: [TRT]: 4: [graphShapeAnalyzer.cpp::analyzeShapes::1285] Error Code 4: Internal Error (If_3_OutputLayer: \
IIfConditionalOutputLayer inputs must have the same shape.)
ERROR: [TRT]: ModelImporter.cpp:773: While parsing node number 3 [If -> "squeezed"]:
ERROR: [TRT]: ModelImporter.cpp:779: ERROR: ModelImporter.cpp:179 In function parseGraph:
[6] Invalid Node - If_3
ERROR: Failed to parse onnx file
ERROR: failed to build network since parsing model errors.
"""

JETSON_INFERENCE = """\
[TRT]    TensorRT version 7.1.3
[TRT]    Could not register plugin creator -  ::FlattenConcat_TRT version 1
\x1b[0;33m[TRT]    onnx2trt_utils.cpp:220: Your ONNX model has been generated with INT64 weights\x1b[0m
ERROR: builtin_op_importers.cpp:3460 In function importUpsample:
[8] Assertion failed: scales_input.is_weights()
\x1b[0;31m[TRT]    failed to parse ONNX model 'net.onnx'
\x1b[0m[TRT]    device GPU, failed to load net.onnx
"""

PYTHON_10 = """\
[07/08/2024-10:00:00] [TRT] [W] ModelImporter.cpp:420: Make sure input ids has Int64 binding.
In node 11 with name: /fold/Col2Im and operator: Col2Im (checkCol2Im): UNSUPPORTED_NODE: false
AttributeError: 'NoneType' object has no attribute 'serialize'
"""

ALL = [TRTEXEC_6.format(output="picked"), TRTEXEC_8, DEEPSTREAM, JETSON_INFERENCE, PYTHON_10]
