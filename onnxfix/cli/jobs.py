"""Run `check` or `repair` on many models, side by side. One model's failure is that model's result."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..api import Run
from ..cleanup import cleaning_up
from ..engine.rule import all_rules
from ..report.outcome import Outcome
from ..request import Request
from ..settings import Settings
from .console import describe, progress

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

_MOST_WORKERS = 8  # each holds a model in onnxruntime


@dataclass(frozen=True)
class Job:
    command: str  # "check", "repair", or "survey" for a check on every release
    request: Request
    sketch: bool = False  # for the pictures of an HTML report
    shows_advice: bool = True  # a table of releases does not, which spares its survey the trials

    @property
    def model(self) -> str:
        return self.request.model_name


def run_all(jobs: Sequence[Job], workers: int | None) -> list[Outcome]:
    if workers is None:
        shares_a_gpu = any(job.command == "repair" and job.request.settings.names_builder for job in jobs)
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        workers = 1 if shares_a_gpu else min(cores, _MOST_WORKERS)
    if min(workers, len(jobs)) <= 1:
        return [_run(job) for job in jobs]
    return _in_parallel(jobs, min(workers, len(jobs)))


def _run(job: Job) -> Outcome:
    try:
        if job.command == "repair":
            from ..child import fork_server

            # Now, before the spinner starts its thread.
            fork_server(_load_onnxruntime if _will_run_model(job.request.settings) else None)
        run = Run(job.request, repairs=job.command == "repair")
        if job.command == "survey":
            return Outcome(job.model, releases=run.check_all_releases(with_trials=job.shows_advice))
        sketch = run.sketch() if job.sketch else None
        if job.command == "check":
            return Outcome(job.model, run.check(), sketch=sketch)
        result = run.repair()
        return Outcome(job.model, result.report, result, sketch=sketch)
    except Exception as error:
        return Outcome(job.model, error=describe(error))


def _will_run_model(settings: Settings) -> bool:
    return not settings.dry_run and (settings.verify or settings.precision != "fp32")


def _load_onnxruntime() -> None:
    from ..verify.runtime import load_onnxruntime

    load_onnxruntime()


def _in_parallel(jobs: Sequence[Job], workers: int) -> list[Outcome]:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor, as_completed

    from ..child import can_fork, fork_server

    all_rules()  # once here, not in each forked worker
    fork_server()  # for `_alone`
    context = multiprocessing.get_context("fork" if can_fork() else "spawn")
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(workers, context, _start_worker) as pool:
        try:
            futures = [_submitted(pool, job) for job in jobs]
            pids = " ".join(str(worker.pid) for worker in set(multiprocessing.active_children()) - others)
            with cleaning_up(lambda: None, f"kill -TERM {pids}"):  # the pool's workers do not notice that we died
                progress.debug("0 of %d done", len(jobs))
                for done, _ in enumerate(as_completed(futures), 1):
                    progress.debug("%d of %d done", done, len(jobs))
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            raise
    # A worker that is killed, as for lack of memory, takes the pool down and does not say whose fault it was.
    return [_alone(job) if future.exception() else future.result() for job, future in zip(jobs, futures, strict=True)]


def _submitted(pool: Executor, job: Job) -> Future[Outcome]:
    """A worker may be killed before the last job is handed out."""
    from concurrent.futures import BrokenExecutor, Future

    try:
        return pool.submit(_run, job)
    except BrokenExecutor as error:
        failed: Future[Outcome] = Future()
        failed.set_exception(error)
        return failed


def _alone(job: Job) -> Outcome:
    from ..child import ChildFailed, run_in_child

    try:
        return run_in_child(_run, job, timeout=24 * 3600)
    except ChildFailed as failure:
        return Outcome(job.model, error=f"{job.model}: the process that worked on it {failure}")


def _start_worker() -> None:
    """A worker leaves Ctrl-C to its parent, which then terminates it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    progress.handlers.clear()
