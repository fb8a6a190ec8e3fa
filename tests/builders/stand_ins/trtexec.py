"""Stands in for one release of trtexec, and refuses what that release's own option parser refuses.

Usage: trtexec.py RELEASE [FLAGS]. To start quickly it does not import onnx: a test model describes itself in its
doc string (see models.py), and every engine computes twice its first input. If the model has `nonzero`, a second output
holds the positions of the input's values that are not 0.
"""

import json
import os
import re
import resource
import signal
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
    **dict.fromkeys(["fp16", "int8", "calib"], ((5, 1), (11, 0))),
    **dict.fromkeys(["layerPrecisions", "layerOutputTypes"], ((8, 4), (11, 0))),
    "precisionConstraints": ((8, 2), (11, 0)),
    "noTF32": ((7, 1), None),
    "tacticSources": ((7, 2), None),
    "timingCacheFile": ((8, 0), None),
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


def builder_fails(error):
    if VERSION != (8, 0):
        fail(f"[TRT] {error}", "Engine set up failed")
    # It goes on to read the plan that it did not get.
    last = "Error Code 2: Internal Error (Assertion enginePtr != nullptr failed.)"
    print(f"[01/01/2024-00:00:00] [E] Error[4]: {error}\n[01/01/2024-00:00:00] [E] Error[2]: {last}", file=sys.stderr)
    die(signal.SIGSEGV)


def die(number):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.kill(os.getpid(), number)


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
    if "calib" in flags:
        model["cache"] = Path(flags["calib"]).read_text()
    misbehave(model, "build")
    if MAJOR >= 8:
        print("[01/01/2024-00:00:00] [I] Finish parsing network model", flush=True)
    misbehave(model, "after_parsing")
    if MAJOR >= 7:
        check_profile(model, [shapes(flags.get(f"{bound}Shapes", "")) for bound in ("min", "opt", "max")])
    if VERSION < (8, 4) and int(flags.get("workspace", 16)) <= 16:
        builder_fails("Try increasing the workspace size")
    if (op := model.get("refuses", "").encode()) and b'"%c%b' % (len(op), op) in path.read_bytes():  # as an op_type
        builder_fails("Error Code 1: Myelin (MyelinCheckException: ssa.cpp:41: CHECK(false) failed.)")
    if "timingCacheFile" in flags:
        cache = Path(flags["timingCacheFile"])
        builds = int(cache.read_text()) if cache.exists() else 0
        print(f"[01/01/2024-00:00:00] [I] Loaded the timings of {builds} builds" if builds else "")
        cache.write_text(str(builds + 1))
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
        builder_fails("Error Code 4: Internal Error (twice: reshape would change volume)")


def misbehave(model, step):
    trouble = model.get(step, {})
    print(trouble.get("log", ""), file=sys.stderr, flush=True)
    if "pid_file" in trouble:
        Path(trouble["pid_file"]).write_text(str(os.getpid()))
        time.sleep(60)
    if "signal" in trouble:
        die(trouble["signal"])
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
    code |= {"int8": "b", "uint8": "B"}
    file = pairs(flags.get("loadInputs", ""), False).get(name)
    values = [each for (each,) in struct.iter_unpack(code[model["dtype"]], Path(file).read_bytes())] if file else []
    products = [value * model.get("factor", 2) for value in values]
    outputs = [exported("y", "x".join(map(str, dims)), dump(products, model["dtype"]))]
    if model.get("nonzero"):
        positions = [index for index, value in enumerate(values) if value]
        final = f"Final shape is 1x{len(positions)} reported by the output allocator.\n"
        outputs.append(exported("at", "1x-1", final + dump(positions, "int64") if VERSION >= (10, 4) else ""))
    Path(flags["exportOutput"]).write_text(f"[\n  {', '.join(outputs)}]\n", "latin-1", newline=model.get("newline"))


def dump(values, dtype):
    """C++ streams an 8-bit integer as a character, until `print` gets an overload for it."""
    if (dtype == "int8" and VERSION < (8, 5)) or (dtype == "uint8" and VERSION < (10, 16)):
        return ", ".join(chr(value % 256) for value in values)
    return ", ".join(f"{value:.6g}" for value in values)


def exported(name, dimensions, values):
    return f'{{ "name" : "{name}"\n  , "dimensions" : "{dimensions}"\n  , "values" : [ {values} ]\n  }}\n'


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
