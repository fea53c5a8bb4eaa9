"""Selects the engine for a task: lanes where they compile and pass their check, or else XLA.

`wanted` is the setting `engine`: "auto", or the name of the one kind that may be used.
"""

from collections.abc import Callable
from typing import cast

from headrace.core.errors import BadInput, UnsupportedOperation
from headrace.envs.api import EngineKind, Task
from headrace.envs.engines import kernel_check, model_parts
from headrace.envs.engines.engine import Engine
from headrace.envs.tasks.jax_task import JaxTask
from headrace.lanes import cache


def choose(task: Task, wanted: str, report: Callable[[str], None] = lambda phase: None) -> Engine:
    """Selects an engine, and builds its kernels. New kernels are not trusted until `verify`."""
    forced = forced_kind(wanted)
    if EngineKind.GYMNASIUM in task.engines:
        if forced is not None:
            raise BadInput(f"engine: {wanted} needs a JAX env, and this is Gymnasium's. Use auto.")
        return Engine(EngineKind.GYMNASIUM, reason="a Gymnasium env is stepped in Python")
    if forced is EngineKind.XLA:
        return Engine(EngineKind.XLA, reason="it was asked for")
    jax_task = cast(JaxTask, task)
    try:
        build = cache.build({"reset": jax_task.reset, "step": jax_task.step}, report)
    except UnsupportedOperation as error:
        cause = model_parts.explain(jax_task.mj_model, error.places)
        return _fall_back_to_xla(wanted, f"of {error}{cause}")
    return _lanes_unless_wrong(build, wanted)


def verify(
    task: Task, engine: Engine, wanted: str, report: Callable[[str], None] = lambda phase: None
) -> Engine:
    """Checks new kernels against XLA. Returns the engine, now trusted, or XLA if they are wrong."""
    if engine.kind is not EngineKind.LANES:
        return engine
    build = engine.lane_build
    checked = cache.verify(build, lambda: kernel_check.mismatch(cast(JaxTask, task), build, report))
    return _lanes_unless_wrong(checked, wanted)


def forced_kind(wanted: str) -> EngineKind | None:
    """The kind that the user asked for, or None if they left it to Headrace."""
    return None if wanted == "auto" else EngineKind(wanted)


def _lanes_unless_wrong(build: cache.Build, wanted: str) -> Engine:
    if build.mismatch:
        return _fall_back_to_xla(wanted, f"the kernel failed its check: {build.mismatch}")
    return Engine(EngineKind.LANES, build)


def _fall_back_to_xla(wanted: str, reason: str) -> Engine:
    if forced_kind(wanted) is EngineKind.LANES:
        raise BadInput(f"engine: lanes cannot be used, because {reason}. Use auto or xla.")
    return Engine(EngineKind.XLA, reason=reason)
