"""One build, whoever the builder: choose a profile, try it, report what happened."""

from __future__ import annotations

import dataclasses
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx

from .. import scratch, shell
from ..errors import OnnxfixError
from ..logs.diagnose import Diagnosis, Problem, diagnose, locate
from ..model.external import stored_tensors
from ..model.reader import data_files, load
from ..model.stated import Stated
from ..model.writer import as_file, write_whole
from ..results import Build
from ..settings import Settings
from ..targets import Target
from ..verify import Domain
from ..verify.given import given_feed
from ..verify.interface import inputs_of
from . import command
from .base import Attempt, Builder, Profile, Session, Unreachable, is_target, version_of
from .comparison import Arrays, check_given_inputs, compare_engine, reference_for
from .engine_types import EngineTypes
from .model_inputs import model_inputs
from .profile import GUESSES, describe, make_profile
from .profile_choice import profiles_to_try, safest_profile
from .trtexec import flags_version

_SHAPE_FLAGS = "--min-shape, --opt-shape and --max-shape"
_SOURCE_PLACE = re.compile(r" In \S+ at \S+:\d+")  # in TensorRT's closed source


def build(path: Path, builder: Builder, target: Target | None, settings: Settings, runs: bool) -> Build:
    model = load(path)
    inputs, settings = model_inputs(model), _with_named_inputs(settings, model)
    profile = make_profile(inputs, settings, GUESSES[0])
    result = Build("unreachable", builder.name, builder.release, is_target(builder, target), profile=profile.ranges)
    try:
        with as_file(path) as file, builder.open(file, target, settings) as session:
            if runs and session.can_run and settings.inputs:
                check_given_inputs(model, inputs, profile, settings.inputs)
            profiles, types = profiles_to_try(model, inputs, target, settings), EngineTypes.of(model, settings)
            attempt, profile = _try_profiles(session, profiles, types, settings.timeout)
            result = dataclasses.replace(
                result, status=attempt.status, profile=profile.ranges, command=attempt.command, log=attempt.log
            )
            if attempt.status != "built":
                return _failure(result, attempt, model, profile, settings)
            if settings.save_engine:
                _save(session, settings.save_engine)
            comparison, run_log = None, ""
            if runs and session.can_run:
                comparison, run_log = compare_engine(session, model, inputs, profile, settings)
    except Unreachable as error:
        return dataclasses.replace(result, status="unreachable", message=f"{settings.build_on}: {error}")
    except OSError as error:
        raise OnnxfixError(f"Cannot hand the model to {builder.name}: {error}") from None
    return dataclasses.replace(
        result,
        message=_remarks(builder, model, profile, settings),
        engine=settings.save_engine,
        engine_bytes=attempt.engine_bytes,
        comparison=comparison,
        log=attempt.log + run_log,
    )


def engine_inputs(path: Path, build: Build, settings: Settings) -> Arrays:
    """What the engine of that build was run on."""
    model = load(path)
    shape_tensors = frozenset(each.name for each in model_inputs(model) if each.is_shape_tensor)
    ranges = {name: (smallest, usual, largest) for name, (smallest, usual, largest) in build.profile.items()}
    feed, _ = reference_for(model, Profile(ranges, shape_tensors), _with_named_inputs(settings, model))
    return feed


def trtexec_line(path: Path, target: Target, settings: Settings) -> str:
    """The command to print."""
    model = load(path)
    inputs, settings = model_inputs(model), _with_named_inputs(settings, model)
    profile = safest_profile(model, inputs, target, settings)
    engine = settings.save_engine or path.with_suffix(".engine")
    needs_slash = path.parent == Path() and not target.has("external-data-by-any-path") and data_files(path)
    shown = f"./{path}" if needs_slash else str(path)
    version, types = flags_version(target), EngineTypes.of(model, settings)
    cache = types.cache_beside(path, version)
    flags = command.build_flags(version, shown, str(engine), profile, types, str(cache) if cache else None)
    return shell.join(["tensorrt_rtx" if target.is_rtx else "trtexec", *flags])


def write_calibration_cache(model: onnx.ModelProto, output: Path, target: Target, settings: Settings) -> Path | None:
    version, types = flags_version(target), EngineTypes.of(model, settings)
    if path := types.cache_beside(output, version):
        write_whole(path, types.calibration_cache(version))
    return path


def _with_named_inputs(settings: Settings, model: onnx.ModelProto) -> Settings:
    """The settings with `inputs` as checked arrays by name: none, where the user gave none."""
    stated = Stated.of(model, settings)
    domain = Domain(stated=dataclasses.replace(stated, max_shapes={}))  # the profile has its own word on sizes
    given = {} if settings.inputs is None else given_feed(settings.inputs, inputs_of(model.graph), domain)
    # A model that was repaired for a largest size is right only up to there, so that size bounds its profile.
    return dataclasses.replace(settings, inputs=given, max_shapes=stated.max_shapes)


def _try_profiles(
    session: Session, profiles: Iterator[Profile], types: EngineTypes, timeout: float
) -> tuple[Attempt, Profile]:
    """Go on to the next profile only after a failure that sizes can cause. The timeout covers them all."""
    deadline = time.monotonic() + timeout
    tried: list[Profile] = []
    for profile in profiles:
        if profile in tried:
            continue
        tried.append(profile)
        attempt = session.build(profile, types, max(deadline - time.monotonic(), 0))
        if attempt.status != "build failed" or not _sizes_at_fault(diagnose(attempt.log)):
            break
    return attempt, tried[-1]


def _sizes_at_fault(diagnosis: Diagnosis) -> bool:
    return any(problem.blames == "sizes" for problem in diagnosis.problems)


def _failure(result: Build, attempt: Attempt, model: onnx.ModelProto, profile: Profile, settings: Settings) -> Build:
    """The result of a failed build, with the cause from its log and the node where that names one."""
    if attempt.status == "timeout":
        return dataclasses.replace(result, message=f"no engine after {settings.timeout:g} s. Raise --timeout.")
    diagnosis = diagnose(attempt.log)
    if not diagnosis.problems:
        return dataclasses.replace(result, message=attempt.detail or "the builder gave no reason")
    problem = next((each for each in diagnosis.problems if each.known), diagnosis.problems[0])
    if problem.blames == "setup":
        # A builder that cannot start says nothing about the model, unless the user asked for that very one.
        asked = bool(settings.trtexec or settings.build_on)
        result = dataclasses.replace(result, status="unreachable", by_target=result.by_target and asked)
    sentences = [attempt.detail, _SOURCE_PLACE.sub("", problem.error.quoted)]
    sizes_may_matter = bool(profile.guessed) and result.status == "build failed"
    guess = f"a guess at the input sizes ({describe(profile, profile.guessed)}): set them with {_SHAPE_FLAGS}"
    if sizes_may_matter and _sizes_at_fault(diagnosis):
        sentences.append(f"The likely cause is {guess}")
    elif problem.known:
        sentences.append(problem.known.reason)
    elif sizes_may_matter:
        sentences.append(f"It was given {guess}")
    message = " ".join(f"{sentence.rstrip('. ')}." for sentence in sentences if sentence)
    return dataclasses.replace(result, message=message, node=_first_node([problem, *diagnosis.problems], model))


def _first_node(problems: Sequence[Problem], model: onnx.ModelProto) -> str:
    for problem in problems:
        if place := locate(problem.error, model):
            return place.label
    return ""


def _remarks(builder: Builder, model: onnx.ModelProto, profile: Profile, settings: Settings) -> str:
    remarks = []
    if profile.guessed:
        remarks.append(
            f"Input sizes were guessed ({describe(profile, profile.guessed)}): set them with {_SHAPE_FLAGS}."
        )
    has_no_switch = builder.release == "rtx" or version_of(builder.release) >= (11, 0)
    has_halves = any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in stored_tensors(model))
    if settings.precision == "fp16" and has_no_switch and not has_halves:
        remarks.append(
            "This release has no FP16 switch, so the engine keeps the model's own types: "
            "`onnxfix repair --precision fp16` for it converts them."
        )
    return " ".join(remarks)


def _save(session: Session, engine: Path) -> None:
    """Put the engine in its place whole, or not at all."""
    try:
        with scratch.folder(engine.parent) as folder:
            whole = folder / "engine"
            session.fetch_engine(whole)
            whole.replace(engine)
    except OSError as error:
        raise OnnxfixError(f"Cannot write the engine to {engine}: {error.strerror or error}") from None
