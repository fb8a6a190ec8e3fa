"""A builder in this process, whose faults a test chooses. Its engines are onnxruntime."""

import contextlib
import json
from dataclasses import dataclass, field

import onnx

from onnxfix.builders.base import Attempt, Exported
from onnxfix.model.structure import graphs_of
from tests import support

MYELIN = "[E] [TRT] Error Code 1: Myelin (MyelinCheckException: ssa.cpp:41: CHECK(false) failed.)"


def nodes_of(proto):
    return [node for graph in graphs_of(proto.graph) for node in graph.node]


def kept_in_fp32(proto):
    return {name for entry in proto.metadata_props if entry.key == "onnxfix.fp32" for name in json.loads(entry.value)}


def no_implementation(first, last=None):
    layers = f"{first}...{last}" if last else first
    error = f"Could not find any implementation for node {{ForeignNode[{layers}]}}."
    return Attempt("build failed", f"[E] [TRT] Error Code 10: Internal Error ({error})")


def failing_on(is_faulty, names_it=False):
    """A `refusal` that stops at the first such node."""

    def refusal(proto):
        node = next(filter(is_faulty, nodes_of(proto)), None)
        return node and (no_implementation(node.name) if names_it else Attempt("build failed", MYELIN))

    return refusal


@dataclass
class Faulty:
    refusal: object = lambda proto: None  # gives the failed `Attempt` for a model, or None
    is_miscompiled: object = None  # of a model and a node, whose results then come out 3 higher
    release: str = "10.3.0"
    name: str = "faulty"
    models: list = field(default_factory=list)  # one for each build

    def install(self, monkeypatch):
        monkeypatch.setattr("onnxfix.builders.discover._candidates", lambda settings: iter([self]))
        return self

    @contextlib.contextmanager
    def open(self, model, target, settings):
        yield _Session(self, onnx.load(model, format="protobuf"))


@dataclass
class _Session:
    builder: Faulty
    proto: onnx.ModelProto

    @property
    def can_run(self):
        return self.builder.is_miscompiled is not None

    def build(self, profile, types, timeout):
        self.builder.models.append(self.proto)
        return self.builder.refusal(self.proto) or Attempt("built", engine_bytes=self.proto.ByteSize())

    def fetch_engine(self, destination):
        destination.write_bytes(b"ftrt" + self.proto.SerializeToString())

    def run(self, profile, feed, output_types):
        engine, nodes = onnx.ModelProto.FromString(self.proto.SerializeToString()), []
        for node in engine.graph.node:
            nodes.append(node)
            if self.builder.is_miscompiled(self.proto, node):
                name, node.output[0] = node.output[0], f"{node.output[0]} right"
                nodes.append(onnx.helper.make_node("Add", [node.output[0], "miscompiled"], [name]))
        engine.graph.ClearField("node")
        engine.graph.node.extend(nodes)
        engine.graph.initializer.append(onnx.helper.make_tensor("miscompiled", onnx.TensorProto.FLOAT, [], [3]))
        names = [info.name for info in engine.graph.output]
        return Exported(dict(zip(names, support.run(engine, feed), strict=True))), ""


def named(proto):
    """Each node of the main graph is called after its operator and its output, as in `Relu_a`."""
    for node in proto.graph.node:
        node.name = f"{node.op_type}_{node.output[0]}"
    return proto


def samplers(count=3):
    """GridSamples s0, s1, ... in a row, among nodes that have other rewrites too."""
    steps = " ".join(f"s{n} = GridSample(t{n}, grid) e{n} = Erf(s{n}) t{n + 1} = HardSwish(e{n})" for n in range(count))
    text = f"(float[1,2,4,4] t0, float[1,4,4,2] grid) => (float[1,2,4,4] t{count}) {{ {steps} }}"
    return named(support.model(text, 16))


def lstm_inside_if():
    def branch(name, op):
        return f"""{name} () => (float[1,1,1] h{name}) {{
            h0{name} = Gather(state, zero) c0{name} = Gather(state, one) x{name} = {op}(x)
            s{name}, h{name}, c{name} = LSTM<hidden_size=1>(x{name}, w, r, "", "", h0{name}, c0{name}) }}"""

    text = f"""(float[1,1,2] x, float[2,1,1,1] state, int64 mode) => (float[1,1,1] y) {{ is_wide = Equal(mode, one)
        y = If(is_wide) <then_branch = {branch("a", "Relu")}, else_branch = {branch("b", "Neg")}> }}"""
    return support.model(text, 16, zero=0, one=1, w=support.random(1, 4, 2), r=support.random(1, 4, 1))


def merged_decoder():
    text = """(float[B,6,S,64] x, float[B,6,P,64] past, bool[1] use_cache) => (float[B,6,T,64] present) {
        present = If(use_cache) <
            then_branch = t () => (float[B,6,T,64] a) { k = Relu(x) a = Concat<axis = 2>(past, k) },
            else_branch = e () => (float[B,6,T,64] b) { b = Tanh(x) }> }"""
    return support.model(text, 18)
