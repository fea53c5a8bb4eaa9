"""`headrace check`: whether an env will train, and how fast it steps."""

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from headrace.actors.collectors import map_arrays
from headrace.actors.episode_tracker import EpisodeTracker
from headrace.config import loader
from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.envs import sources
from headrace.envs.api import StepResult, Task, bad_field_name, ended
from headrace.envs.loading import open_envs
from headrace.envs.tasks import walk
from headrace.envs.tasks.gymnasium_length import length_warnings
from headrace.envs.tasks.gymnasium_task import GymnasiumTask
from headrace.envs.tasks.jax_task import JaxTask
from headrace.launch import agent_code
from headrace.launch.plan import EnvInfo
from headrace.launch.prepare import teacher
from headrace.launch.prepare.inspecting import inspection
from headrace.launch.prepare.resources import learner_devices, sizing
from headrace.learner.curriculum import stats_of
from headrace.policies.curriculum import initial_numbers, stage_in_words
from headrace.policies.spaces import Obs
from headrace.system.machine import Machine
from headrace.system.machine import local as local_machine
from headrace.tools import mirror_check
from headrace.tools.bench.env import RandomPlay
from headrace.tools.simulator import prepare, show_phase

_WIDTH = 100
_ENVS = 64
_STEPS_PER_ENV = 200
_TOTAL_STEPS = _ENVS * _STEPS_PER_ENV


@dataclass(frozen=True)
class ObsInfo:
    """One observation key, as the env gives it."""

    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class CheckResult:
    """What was found of an env. The fields are the keys of `headrace check --json`."""

    ok: bool
    env: str
    backend: str | None
    observations: dict[str, ObsInfo]
    action_size: int
    episode_length: int
    action_repeat: int
    metrics: tuple[str, ...]
    curriculum: dict[str, float] | None  # its initial stage
    distinct_starts: int
    bad_steps: int
    algo: str
    exports_to_onnx: bool
    engine: str
    engine_reason: str | None  # why it is not lanes
    steps_per_second: float
    warnings: list[str]
    problems: list[str]  # unlike a warning, a problem stops the env from training
    robot: dict[str, str] | None  # of a walking task: what was found in its file, by label


@dataclass
class _Trial:
    """What random play showed of an env."""

    distinct_starts: int
    common_end: int | None = None  # the decision at which every env's first episode ended
    bad_steps: int = 0
    first_bad_field: str | None = None
    rewards: set[float] = field(default_factory=set)  # a sample of the values seen
    results: list[StepResult] = field(default_factory=list)  # of each step


def check(
    settings: Settings,
    timing_seconds: float = 1.0,
    overrides: Mapping[str, Any] | None = None,
    machine: Machine | None = None,
) -> CheckResult:
    """Plays the env at random, and then times it a few times for `timing_seconds` each.

    It also sizes a run for `machine` as `train` would, from the `overrides` that the user gave.
    Without those, it takes `settings` as they are, and this machine's CPU.
    """
    machine = machine or local_machine(wants_gpu=False)
    task, engine = prepare(settings, warn=False)
    spec = task.spec
    walker = walk.inside(getattr(task, "env", None))
    if overrides and isinstance(task, GymnasiumTask):  # which has a preset of its own
        settings = sources.locate(loader.with_preset(overrides, is_gymnasium=True))
    env_info = inspection.describe(task, settings, agent_code.load(settings)[0])
    _, teacher_policy = teacher.load(loader.as_overrides(settings), resumed=None)
    if teacher_policy:
        teacher.refuse_other_spaces(teacher_policy, spec, settings)
    inspection.load_evaluation_task(settings, spec)

    show_phase("playing random steps")
    envs = open_envs(task, engine, _ENVS)
    play = RandomPlay(envs, _ENVS, spec.action_size)
    trial = _play(play, envs.observe())
    problems, warnings = _diagnose(trial)
    if spec.curriculum:
        _try_curriculum(cast(JaxTask, task), trial)
    mirror_problems, mirror_warnings = mirror_check.findings(task, envs, _ENVS, _STEPS_PER_ENV)
    problems += mirror_problems
    warnings += mirror_warnings
    if not settings.address:  # a cluster's size is known only once it is joined
        problems += _sizing_problems(overrides or loader.as_overrides(settings), env_info, machine)
    if isinstance(task, GymnasiumTask):
        warnings += length_warnings(task, is_length_given=settings.episode_length is not None)
    else:
        warnings += _early_end_warnings(task, trial)
    dtypes = task.obs_dtypes
    return CheckResult(
        ok=not problems,
        env=settings.env,
        backend=spec.backend,
        observations={key: ObsInfo(spec.obs[key], dtypes[key]) for key in spec.obs},
        action_size=spec.action_size,
        episode_length=task.episode_length,
        action_repeat=task.action_repeat,
        metrics=spec.metrics,
        curriculum=initial_numbers(spec.curriculum),
        distinct_starts=trial.distinct_starts,
        bad_steps=trial.bad_steps,
        algo=settings.algo,
        exports_to_onnx=not env_info.policy_spec.network.unsupported,
        engine=engine.name,
        engine_reason=engine.reason or None,
        steps_per_second=play.steps_per_second(timing_seconds),
        warnings=[*env_info.warnings, *warnings],
        problems=problems,
        robot=walk.findings(walker) if walker else None,
    )


def _sizing_problems(
    overrides: Mapping[str, Any], env_info: EnvInfo, machine: Machine
) -> list[str]:
    """Why `train` would refuse to run this env on this machine, if it would."""
    try:
        device = learner_devices.device_kind(Settings(**overrides), machine)
        settings = loader.with_preset(overrides, device, env_info.is_gymnasium)
        sizing.place(settings, env_info, machine)
    except BadInput as refusal:
        return [str(refusal).removesuffix(".")]
    return []


def _play(play: RandomPlay, first_obs: Obs) -> _Trial:
    starts = np.hstack([part.reshape(_ENVS, -1) for part in first_obs.values()])
    trial = _Trial(distinct_starts=len(np.unique(starts, axis=0)))
    has_any_ended = False
    for step in range(_STEPS_PER_ENV):
        result = play()
        trial.results.append(result)
        if not has_any_ended and (ended(result) & ~result.bad).all():
            trial.common_end = step + 1
        has_any_ended |= bool(ended(result).any())
        trial.bad_steps += int(result.bad.sum())
        if result.bad.any() and trial.first_bad_field is None:
            from_reset = bad_field_name(first_obs) if step == 0 else None
            trial.first_bad_field = from_reset or bad_field_name(play.obs, result.reward)
        trial.rewards.update(result.reward[~result.bad][:4].tolist())
    return trial


def _try_curriculum(task: JaxTask, trial: _Trial) -> None:
    """Updates the curriculum once, with the trial's episodes. Raises `BadInput` if that fails.

    If none has ended, they count as cut off by a time limit.
    """
    assert task.spec.curriculum is not None
    steps = map_arrays(lambda *parts: np.array(parts), *trial.results)
    if not ended(steps).any():
        steps.truncated[-1] = True
    sums = EpisodeTracker(_ENVS, task.spec.metrics).add(steps)
    if sums.episodes:
        stats = stats_of(sums, env_steps=_TOTAL_STEPS, progress=0.0)
        task.curriculum.update(task.spec.curriculum.initial_stage, stats)


def _early_end_warnings(task: Task, trial: _Trial) -> list[str]:
    """Says so if a JAX env seems to keep a time limit in its own `step`."""
    if trial.common_end is None:
        return []
    steps = trial.common_end * task.action_repeat
    if steps >= task.episode_length:
        return []
    return [
        f"the env itself ended all {_ENVS} episodes after {steps:,} steps, so none lasted "
        f"{task.episode_length:,}. If that is a time limit, take it out of step and use "
        "--episode-length"
    ]


def _diagnose(trial: _Trial) -> tuple[list[str], list[str]]:
    """The problems and the warnings that a trial shows."""
    problems = []
    warnings = []
    if trial.bad_steps:
        message = (
            f"{trial.bad_steps:,} of {_TOTAL_STEPS:,} random steps gave NaN or huge numbers, "
            f"first in {trial.first_bad_field or 'its physics'}"
        )
        if trial.bad_steps > _TOTAL_STEPS / 2:
            problems.append(message)
        else:
            warnings.append(message)
    if trial.distinct_starts == 1:
        warnings.append(f"all {_ENVS} resets gave one observation: does reset use its key?")
    if len(trial.rewards) == 1:
        (reward,) = trial.rewards
        warnings.append(f"the reward was always {reward:g} under random actions")
    return problems, warnings


def in_words(result: CheckResult) -> Iterator[str]:
    """The lines that `headrace check` prints."""
    env = result.env
    if result.backend:
        env += f" ({result.backend} backend)"
    engine = result.engine
    if result.engine_reason:
        engine += f", because {result.engine_reason}"
    observations = [f"{key} {part.shape} {part.dtype}" for key, part in result.observations.items()]
    exports = "exports" if result.exports_to_onnx else "does not export"
    rows = [
        ("env", env),
        ("observes", ", ".join(observations)),
        ("actions", result.action_size),
        ("episodes", f"{result.episode_length:,} steps, action repeat {result.action_repeat}"),
        ("metrics", ", ".join(result.metrics) or "none"),
        ("resets", f"{result.distinct_starts} different starts in {_ENVS}"),
        ("values", f"{result.bad_steps:,} bad steps in {_TOTAL_STEPS:,}"),
        ("agent", f"{result.algo}, whose policy {exports} to ONNX"),
        ("engine", engine),
        ("speed", f"{result.steps_per_second:,.0f} steps/s on one core"),
    ]
    if result.curriculum:
        rows.append(("stage", f"the curriculum starts at {stage_in_words(result.curriculum)}"))
    for label, text in rows:
        yield f"{label:<10}{text}"
    if result.robot:
        yield "\nFrom the robot's file. The --env-args in brackets go over each finding."
        for label, text in result.robot.items():
            yield textwrap.fill(
                f"{label:<12}{text}", _WIDTH, subsequent_indent=" " * 12, break_long_words=False
            )
        yield ""
    for warning in result.warnings:
        yield f"{'warning':<10}{warning}"
    if result.ok:
        yield "It will train."
