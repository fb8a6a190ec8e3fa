"""Verify a model that was given a batch: each of its samples against the original, which takes one at a time."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..engine.batch import Batch
from ..model.writer import as_file
from ..results import Verification
from .baseline import record_baseline
from .checks import replay
from .compare import compare_outputs
from .domain import Domain


def verify_samples(batch: Batch, domain: Domain) -> Verification:
    with as_file(batch.model) as path:
        baseline = record_baseline(path, None, domain)
    name, axis = next(iter(batch.input_axes.items()))
    samples = [(run, index) for run in baseline.runs for index in range(run.shapes[name][axis])]
    if len(samples) <= len(baseline.runs) or baseline.blank:
        reason = baseline.trouble or "it gave results for no batch of several samples"
        return Verification("not verified", f"its samples were not compared with the original's: {reason}")
    alone = replay(batch.one_sample, [_sample(run.feed, batch.input_axes, at) for run, at in samples], baseline, False)
    if alone.trouble:
        return Verification("not verified", f"onnxruntime cannot run the original: {alone.trouble}")
    for (run, index), wanted in zip(samples, alone.outputs, strict=True):
        result = compare_outputs(wanted, _sample(run.outputs, batch.output_axes, index), share=baseline.share)
        if not result.ok:
            return Verification("failed", f"In a batch, sample {index} differs from the original's: {result.message}")
    return Verification("verified", f"each of {len(samples)} samples in batches agrees with the original")


def _sample(arrays: dict[str, Any], axes: Mapping[str, int], index: int) -> dict[str, Any]:
    return {name: np.take(array, [index], axes[name]) if name in axes else array for name, array in arrays.items()}
