- id: onnxfix
  name: onnxfix
  description: Find what your TensorRT release will refuse in an ONNX model.
  entry: onnxfix check
  language: python
  files: (?i)\.onnx$
  require_serial: true # onnxfix runs the models side by side itself
