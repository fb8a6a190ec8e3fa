"""Read examples/*.toml: for each rule, models with a finding that it must make.

```toml
[[RULE-ID]]
trt = "7.1"
op = "Pad"                    # the finding's. Left out for one about the whole model
stage = "result"              # default: parse
severity = "warning"          # default: error
trt_error = "..."             # left out where the finding has none
opset = 11                    # default: 13
model = "(float[2,3] x) => (float[2,5] y) { y = Pad(x, pads) }"
weights = { pads = [0, 1, 0, 1], w = "float[4,2,3,3]" }   # a type stands for ones
```

`corpus = "patterns/..."` stands in place of `model` where the real parser refused such a model at that operator.
`options` are keywords of `check`, and `sparse` names weights to store as a sparse initializer. `after_repair = true` is
for a fault that only other fixes bring about: the finding must remain after a `repair` with those options.
`external = true` saves the weights to a data file. `measured = true` is for what only a `repair` finds, by running.
"""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import onnxfix
from corpus.cases import cases
from onnxfix.targets.records import read_toml
from tests.support import model

FOLDER = Path(__file__).with_name("examples")


@dataclass(frozen=True, eq=False)
class Example:
    rule: str
    trt: str
    op: str = ""
    stage: str = "parse"
    severity: str = "error"
    trt_error: str = ""
    corpus: str = ""
    opset: int = 13
    model: str = ""
    weights: dict = field(default_factory=dict)
    sparse: str = ""
    options: dict = field(default_factory=dict)
    after_repair: bool = False
    external: bool = False
    measured: bool = False

    def build(self):
        if self.corpus:
            return cases()[self.corpus].model()
        weights = {name: _content(written) for name, written in self.weights.items()}
        dense = weights.pop(self.sparse, None)
        proto = model(self.model, self.opset, **weights)
        if dense is not None:
            values = numpy_helper.from_array(dense.ravel(), self.sparse)
            indices = numpy_helper.from_array(np.arange(dense.size))
            proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, dense.shape))
        return proto

    def findings(self):
        if self.external:
            with tempfile.TemporaryDirectory() as folder:
                onnx.save(self.build(), path := Path(folder, "model.onnx"), save_as_external_data=True)
                return onnxfix.check(path, trt=self.trt, **self.options).findings
        if self.after_repair or self.measured:
            result = onnxfix.repair(self.build(), trt=self.trt, dry_run=True, **self.options)
            return result.remaining if self.after_repair else result.report.findings
        return onnxfix.check(self.build(), trt=self.trt, **self.options).findings

    def matches(self, finding):
        return all(
            getattr(finding, name) == getattr(self, name) for name in ("rule", "op", "stage", "severity", "trt_error")
        )


def _content(written):
    if not isinstance(written, str):
        return written
    name, _, dims = written.rstrip("]").partition("[")
    return np.ones([int(dim) for dim in dims.split(",") if dim], "float32" if name == "float" else name)


def read_examples():
    tables = [read_toml(path) for path in sorted(FOLDER.glob("*.toml"))]
    return [Example(rule, **entry) for table in tables for rule, entries in table.items() for entry in entries]
