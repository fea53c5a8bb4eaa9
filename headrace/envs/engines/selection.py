"""Chooses what steps an env, and checks an env's kernels against XLA."""

from collections.abc import Callable

import numpy as np

from headrace.core import seeds
from headrace.core.errors import BadInput, UnsupportedOperation
from headrace.envs.api import StepResult, ended
from headrace.envs.engines import model_parts
from headrace.envs.engines.engine import Engine
from headrace.envs.engines.lane_envs import LaneEnvs
from headrace.envs.tasks.gymnasium_task import GymnasiumTask
from headrace.envs.tasks.jax_task import Task
from headrace.lanes import cache, frames
from headrace.lanes.checking import check
from headrace.lanes.program import Program

_SAMPLED_STEPS = (0, 1, 5, 20, 60, 199)  # from the start, through landing, to lying about
_LONG_LOOP = 100  # trips; a reset that lets a robot settle costs as much as many steps
_FEW_RESETS = 19


def choose(
    task: Task | GymnasiumTask, wanted: str, report: Callable[[str], None] = lambda phase: None
) -> Engine:
    """Lanes where they compile, else XLA. A new kernel is not yet trusted: see `verify`."""
    if isinstance(task, GymnasiumTask):
        if wanted != "auto":
            raise BadInput(f"engine: {wanted} needs a JAX env, and this is Gymnasium's. Use auto.")
        return Engine("host", reason="a Gymnasium env is stepped in Python")
    if wanted == "xla":
        return Engine("xla", reason="it was asked for")
    try:
        build = cache.build({"reset": task.reset, "step": task.step}, report)
    except UnsupportedOperation as error:
        return _fall_back(wanted, f"of {error}{model_parts.culprit(task.env, error.places)}")
    return _by_verdict(build, wanted)


def verify(
    task: Task | GymnasiumTask,
    engine: Engine,
    wanted: str,
    report: Callable[[str], None] = lambda phase: None,
) -> Engine:
    """The same engine, now trusted; or XLA if its kernels are wrong."""
    if (build := engine.build) is None or isinstance(task, GymnasiumTask):
        return engine
    return _by_verdict(cache.verify(build, lambda: mismatch(task, build, report)), wanted)


def _by_verdict(build: cache.Build, wanted: str) -> Engine:
    if build.mismatch:
        return _fall_back(wanted, f"the kernel failed its check: {build.mismatch}")
    return Engine("lanes", build)


def _fall_back(wanted: str, reason: str) -> Engine:
    if wanted == "lanes":
        raise BadInput(f"engine: lanes cannot be used, because {reason}. Use auto or xla.")
    return Engine("xla", reason=reason)


def mismatch(
    task: Task, build: cache.Build, report: Callable[[str], None] = lambda phase: None
) -> str | None:
    """What is wrong with the kernels, in words; else None."""
    rng = np.random.default_rng(0)

    def compare(name: str, program: Program, rows: check.Arrays, bad: int | None) -> str | None:
        def progress(phase: str) -> None:
            report(f"checking {name}: {phase}")

        found = check.mismatch(program, build.kernels[name], rows, bad, progress)
        program.forget_graph()
        return found and f"in {name}, {found}"

    settles = any(eqn.params.get("length", 0) >= _LONG_LOOP for eqn in task.reset.jaxpr.eqns)
    keys = seeds.keys(rng, _FEW_RESETS if settles else check.BATCH)
    if found := compare("reset", task.reset, [keys], None):
        return found
    report("checking step: playing at random")
    bad = len(task.reset.outputs) + StepResult._fields.index("bad")
    return compare("step", task.step, _visited(task, build, rng), bad)


def _visited(task: Task, build: cache.Build, rng: np.random.Generator) -> check.Arrays:
    """Inputs of `step` along random play: fresh, in contact, at the time limit, ending and bad."""
    count = check.BATCH
    envs = LaneEnvs(build, task.spec, count)
    envs.reset(np.arange(count), rng)
    regular, endings, bad = [], [], []
    for step in range(_SAMPLED_STEPS[-1] + 1):
        actions = rng.uniform(-1, 1, (count, task.spec.action_size)).astype(np.float32)
        inputs = np.concatenate([envs.episodes(), actions.view(np.int32)], axis=1)
        outcome = envs.step(actions)
        if step in _SAMPLED_STEPS:
            regular.append(inputs)
        endings.append(inputs[ended(outcome) & ~outcome.bad])
        bad.append(inputs[outcome.bad])
        envs.reset(np.flatnonzero(ended(outcome)), rng)
    special = np.concatenate([np.concatenate(bad)[: count // 2], *endings])[:count]
    words = np.concatenate([*regular, special])
    arrays = frames.from_words(task.step.inputs, words)
    arrays[len(task.spec.obs)][:4] = task.episode_length - 1  # `Episode.steps`
    return arrays
