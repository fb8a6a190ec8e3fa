"""Logs from public reports, and how an explanation of one is judged. To score the sets:

python -m tests.explain.reports
"""

import re
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from onnxfix.explain import explain
from onnxfix.targets.records import read_toml

FOLDER = Path(__file__).with_name("reports")


@dataclass(frozen=True)
class Report:
    source: str
    basis: str
    cause: str
    says: str
    log: str
    never: str = ""

    def outcome(self):
        """Only onnxfix's own words count, and the harmless lines only where it names no cause."""
        explanation = explain(self.log)
        told = " ".join(f"{cause.reason} {cause.fix}" for cause in explanation.causes)
        if not told and not explanation.unknown:
            told = " ".join(remark.reason for remark in explanation.harmless)
        if not told:
            return "unknown"
        is_misleading = self.never and re.search(self.never, told, re.IGNORECASE)
        return "right" if re.search(self.says, told, re.IGNORECASE) and not is_misleading else "wrong"


def reports(path):
    return [Report(**entry) for entry in read_toml(path)["report"]]


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or sorted(FOLDER.glob("*.toml"))):
        outcomes = {report.source: report.outcome() for report in reports(path)}
        print(path.name, dict(Counter(outcomes.values())))
        for source, outcome in outcomes.items():
            if outcome != "right":
                print(f"  {outcome}: {source}")
