"""Chooses what steps an env, and checks an env's kernels against XLA."""

from collections.abc import Callable

import numpy as np

from headrace.core import seeds
from headrace.core.errors import BadInput, UnsupportedOperation
from headrace.envs.lane_envs import LaneEnvs
from headrace.envs.plan import Engine
from headrace.envs.task import Task, ended
from headrace.lanes import cache, check, frames

_UNCOVERED_BACKENDS = ("generalized", "mjx")
_SAMPLED_STEPS = (0, 1, 5, 20, 60, 199)  # from the start, through landing, to lying about


def choose(task: Task, wanted: str, report: Callable[[str], None] = lambda phase: None) -> Engine:
    """Lanes where they compile, else XLA. A new kernel is not yet trusted: see `verify`."""
    if wanted == "xla":
        return Engine(None, "it was asked for")
    if task.spec.backend in _UNCOVERED_BACKENDS:
        return _fall_back(wanted, f"lanes do not cover the {task.spec.backend} backend")
    try:
        build = cache.build({"reset": task.reset_program, "step": task.step_program}, report)
    except UnsupportedOperation as error:
        return _fall_back(wanted, f"of {error}")
    return _by_verdict(build, wanted)


def verify(task: Task, engine: Engine, wanted: str) -> Engine:
    """The same engine, now trusted; or XLA if its kernels are wrong."""
    if (build := engine.build) is None:
        return engine
    return _by_verdict(cache.verify(build, lambda: mismatch(task, build)), wanted)


def _by_verdict(build: cache.Build, wanted: str) -> Engine:
    if build.mismatch:
        return _fall_back(wanted, f"the kernel failed its check: {build.mismatch}")
    return Engine(build)


def _fall_back(wanted: str, reason: str) -> Engine:
    if wanted == "lanes":
        raise BadInput(f"engine: lanes cannot be used, because {reason}. Use auto or xla.")
    return Engine(None, reason)


def mismatch(task: Task, build: cache.Build) -> str | None:
    rng = np.random.default_rng(0)
    samples = {"reset": [seeds.keys(rng, check.BATCH)], "step": _visited(task, build, rng)}
    for name, program in (("reset", task.reset_program), ("step", task.step_program)):
        if found := check.mismatch(program, build.kernels[name], samples[name]):
            return f"in {name}, {found}"
    return None


def _visited(task: Task, build: cache.Build, rng: np.random.Generator) -> check.Arrays:
    """Inputs of `step` along random play: fresh, in contact, at the time limit and ending."""
    count = check.BATCH
    envs = LaneEnvs(build, task.spec, count)
    envs.reset(np.arange(count), rng)
    regular, endings = [], []
    for step in range(_SAMPLED_STEPS[-1] + 1):
        actions = rng.uniform(-1, 1, (count, task.spec.action_size)).astype(np.float32)
        inputs = np.concatenate([envs.episodes(), actions.view(np.int32)], axis=1)
        outcome = envs.step(actions)
        # Lanes may hide a NaN that XLA spreads. Such steps are thrown away in training too.
        if step in _SAMPLED_STEPS:
            regular.append(inputs[~outcome.bad | (step == 0)])
        endings.append(inputs[ended(outcome) & ~outcome.bad])
        envs.reset(np.flatnonzero(ended(outcome)), rng)
    words = np.concatenate([*regular, np.concatenate(endings)[:count]])
    arrays = frames.from_words(task.step_program.inputs, words)
    arrays[len(task.spec.obs)][:4] = task.episode_length - 1  # `Episode.steps`
    return arrays
