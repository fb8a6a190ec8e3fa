"""Rules that read the conditions in onnxfix/targets/data/limits: one rule for each kind of condition."""
