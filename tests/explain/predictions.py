"""The errors that rules predict, from the example that each one must have. To write them for `explain`:

python -m tests.explain.predictions
"""

import json
from collections import defaultdict

from onnxfix.logs.meaning import DATA
from tests.findings.example import read_examples

FILE = DATA / "predicted.toml"
HEADER = "# Generated from the rules' examples by `python -m tests.explain.predictions`. Do not edit.\n"


def refusals():
    examples = read_examples()
    return [each for each in examples if each.trt_error and each.severity == "error" and each.stage != "result"]


def written():
    by_text = defaultdict(list)
    for example in refusals():
        by_text[example.trt_error].append(example)
    # The longest first, since one error's words may be part of another's.
    return HEADER + "".join(_entry(text, by_text[text]) for text in sorted(by_text, key=lambda t: (-len(t), t)))


def _entry(text, examples):
    fields = {"text": text, "stage": examples[0].stage, "rules": sorted({example.rule for example in examples})}
    if all((example.trt, example.stage) == ("rtx", "build") for example in examples):
        fields["releases"] = "rtx"  # what sets off a closed builder's error is known only where it was seen
    return "\n[[error]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in fields.items())


if __name__ == "__main__":
    FILE.write_text(written(), encoding="utf-8")
