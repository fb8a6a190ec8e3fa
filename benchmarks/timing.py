"""What one whole process costs."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

BIN = Path(sys.executable).parent
# An installed package has its bytecode, and a checkout gets it from the first run.
ENVIRONMENT = {name: content for name, content in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def measure(name: str, command: list[object]) -> Cost:
    """Wall time, CPU time, and the peak resident memory of the process or of its largest child."""
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=ENVIRONMENT)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        has_findings = process.returncode == 1 and "check" in name
        if process.returncode and not has_findings:
            log.seek(0)
            sys.exit(f"{name} failed:\n{log.read().decode(errors='replace')}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))
