"""Stands in for one release of trtexec, and refuses what that release's own option parser refuses.

Usage: trtexec.py RELEASE [FLAGS]. To start quickly it does not import onnx: a test model describes itself in its
doc string (see models.py), and every engine computes twice its first input.
"""

import json
import os
import re
import struct
import sys
import time
from pathlib import Path

RELEASE, *ARGUMENTS = sys.argv[1:]
MAJOR, MINOR, PATCH = map(int, RELEASE.split("."))
VERSION = (MAJOR, MINOR)

# Each flag's first release, and the first without it.
LIFETIMES = {
    **dict.fromkeys(["help", "onnx", "saveEngine", "loadEngine", "iterations", "avgRuns"], ((5, 1), None)),
    **dict.fromkeys(["minShapes", "optShapes", "maxShapes", "shapes", "warmUp", "duration"], ((6, 0), None)),
    **dict.fromkeys(["loadInputs", "exportOutput"], ((6, 0), None)),
    **dict.fromkeys(["workspace", "batch"], ((5, 1), (10, 0))),
    **dict.fromkeys(["explicitBatch", "buildOnly", "maxBatch"], ((6, 0), (10, 0))),
    "fp16": ((5, 1), (11, 0)),
    "noTF32": ((7, 1), None),
    "tacticSources": ((7, 2), None),
    "memPoolSize": ((8, 4), None),
    "skipInference": ((8, 6), None),
}
KNOWN = [flag for flag, (first, gone) in LIFETIMES.items() if first <= VERSION and not (gone and gone <= VERSION)]
NUMBER = MAJOR * (10000 if MAJOR >= 10 else 1000) + MINOR * 100 + PATCH
TITLE = "TensorRT.trtexec" + (f" [TensorRT v{NUMBER}]" if MAJOR >= 8 else "") + " # trtexec " + " ".join(ARGUMENTS)


def fail(*errors):
    for error in errors:
        print(f"[01/01/2024-00:00:00] [E] {error}", file=sys.stderr)
    print("&&&& FAILED", TITLE)
    sys.exit(1)


def pairs(text, strips_quotes):
    found = {}
    for item in filter(None, text.split(",")):
        if "'" in item and (strips_quotes or VERSION == (7, 0) or VERSION >= (8, 4)):
            _, name, value = item.split("'")
            found[name] = value[1:]
        elif VERSION <= (7, 0):
            name, value = item.split(":")[:2]
            found[name] = value
        else:
            name, _, found[name] = item.rpartition(":")
    return found


def shapes(text):
    return {name: [int(size) for size in value.split("x")] for name, value in pairs(text, True).items()}


def build(flags):
    path = Path(flags["onnx"])
    model = json.loads(re.search(rb"<<(.*?)>>", path.read_bytes())[1])
    if missing := [name for name in model["data"] if not (path.parent / name).is_file()]:
        fail(f"[TRT] Failed to open file: {missing[0]}", "Failed to parse onnx file")
    if MAJOR == 6 and "explicitBatch" in flags:
        fail("Failed to parse onnx file")
    if MAJOR == 7 and "explicitBatch" not in flags:
        fail("Assertion failed: !_importer_ctx.network()->hasImplicitBatchDimension()", "Failed to parse onnx file")
    misbehave(model, "build")
    if MAJOR >= 7:
        check_profile(model, [shapes(flags.get(f"{bound}Shapes", "")) for bound in ("min", "opt", "max")])
    if VERSION < (8, 4) and int(flags.get("workspace", 16)) <= 16:
        fail("[TRT] Try increasing the workspace size", "Engine set up failed")
    if not model.get("no_engine"):
        Path(flags["saveEngine"]).write_text(json.dumps(model))


def check_profile(model, bounds):
    for name in {name for bound in bounds for name in bound} - set(model["inputs"]):
        fail(f'Cannot find input tensor with name "{name}" in the network inputs!')
    dynamic = [name for name, dims in model["inputs"].items() if -1 in dims or name in model["shape_tensors"]]
    if any(bounds) and not dynamic:
        fail("Static model does not take explicit shapes")
    if any(name not in bound for name in dynamic for bound in bounds):
        fail("Dynamic dimensions required for input")
    if "only" in model and any(bound["x"] != model["only"] for bound in bounds):
        fail("[TRT] Error Code 4: Internal Error (twice: reshape would change volume)", "Engine set up failed")


def misbehave(model, step):
    trouble = model.get(step, {})
    print(trouble.get("log", ""), file=sys.stderr, flush=True)
    if "pid_file" in trouble:
        Path(trouble["pid_file"]).write_text(str(os.getpid()))
        time.sleep(60)
    if "signal" in trouble:
        os.kill(os.getpid(), trouble["signal"])
    if "log" in trouble:
        fail()


def run(flags):
    model = json.loads(Path(flags["loadEngine"]).read_text())
    misbehave(model, "run")
    if MAJOR < 7:
        return
    name, dims = next(iter(model["inputs"].items()))
    dims = shapes(flags.get("shapes", "")).get(name, [abs(dim) for dim in dims])
    code = {"float32": "f", "float16": "e" if VERSION > (7, 0) else "f", "int64": "q" if MAJOR >= 9 else "i"}
    file = pairs(flags.get("loadInputs", ""), False).get(name)
    values = [each for (each,) in struct.iter_unpack(code[model["dtype"]], Path(file).read_bytes())] if file else []
    listed = ", ".join(f"{value * model.get('factor', 2):.6g}" for value in values)
    size = "x".join(map(str, dims))
    text = f'[\n  {{ "name" : "y"\n  , "dimensions" : "{size}"\n  , "values" : [ {listed} ]\n  }}\n]\n'
    Path(flags["exportOutput"]).write_text(text)


def main():
    print("&&&& RUNNING", TITLE, flush=True)
    flags = dict(argument.removeprefix("--").partition("=")[::2] for argument in ARGUMENTS)
    for flag in set(flags) - set(KNOWN):
        fail(f"Unknown option: --{flag}")
    if "help" in flags:
        print("  --deploy=<file>", *(f"  --{flag}" for flag in KNOWN), sep="\n")
        print({5: "", 6: "  --loadInputs=<file>"}.get(MAJOR, "  --loadInputs=spec"))
    else:
        (build if "onnx" in flags else run)(flags)
    print("&&&& PASSED", TITLE)


main()
