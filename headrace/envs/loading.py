"""Loads the task that settings name, and opens a batch of its envs on an engine."""

import math
import sys
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING

import numpy as np

from headrace.config.pickled import Pickled
from headrace.config.settings import TaskSettings
from headrace.core.errors import BadInput
from headrace.envs import compat, sources, task_files
from headrace.envs.api import Envs, Task
from headrace.envs.engines.engine import Engine
from headrace.envs.engines.gymnasium_envs import GymnasiumEnvs
from headrace.envs.engines.table import ENGINES
from headrace.envs.sources import user_code
from headrace.envs.sources.base import RawEnv
from headrace.envs.tasks.gymnasium_task import GymnasiumTask

if TYPE_CHECKING:
    from headrace.envs.tasks.curriculum import EnvCurriculum


def load_task(settings: TaskSettings) -> Task:
    """Makes the env and runs or traces it once, so that a broken one is refused as `BadInput`.

    Every command loads its env here, so they all accept the same envs.
    """
    with task_files.loading(settings):
        task = _load(settings)
    if not any(math.prod(shape) for shape in task.spec.obs.values()):
        raise BadInput(
            f"env: the observation of {settings.env} is empty. Give at least one number, "
            "even a constant."
        )
    return task


def load_curriculum(settings: TaskSettings) -> "EnvCurriculum":
    """Makes a JAX env only to call its curriculum's methods. Nothing is traced."""
    import jax

    from headrace.envs.tasks.curriculum import EnvCurriculum

    with task_files.loading(settings), jax.default_device(jax.devices("cpu")[0]):
        env = sources.load(settings)
        with user_code.as_bad_input("env", settings.env), compat.patched():
            return EnvCurriculum(env)


def open_envs(task: Task, engine: Engine, count: int) -> Envs:
    """A batch of `count` envs, which have yet to be reset."""
    return ENGINES[engine.kind](task, engine, count)


def _load(settings: TaskSettings) -> Task:
    if not sources.source_of(settings.env).uses_jax:
        make = sources.factory(settings)
        return _gymnasium_task(make(), make, settings)
    import jax

    if isinstance(settings.env, Pickled) and settings.env.uses_x64 and not jax.enable_x64.value:
        jax.config.update("jax_enable_x64", True)  # as in the program that defined the env
    with jax.default_device(jax.devices("cpu")[0]):
        make = sources.factory(settings)
        env = make()
        if _is_gymnasium_env(env):
            return _gymnasium_task(env, make, settings)
        with compat.patched():
            return _jax_task(env, settings)


def _is_gymnasium_env(env: object) -> bool:
    gymnasium = sys.modules.get("gymnasium")  # an env of its kind has imported it
    return gymnasium is not None and isinstance(env, gymnasium.Env)


def _gymnasium_task(env: RawEnv, make: Callable[[], RawEnv], settings: TaskSettings) -> Task:
    task = GymnasiumTask(env, make, settings)
    with closing(GymnasiumEnvs(task, 1)) as trial:
        trial.reset(np.arange(1), np.random.default_rng(0))
        trial.step(np.zeros((1, task.spec.action_size), np.float32))
    return task


def _jax_task(env: RawEnv, settings: TaskSettings) -> Task:
    from headrace.envs.tasks.contract import BrokenContract
    from headrace.envs.tasks.jax_task import JaxTask

    if not all(hasattr(env, part) for part in ("reset", "step", "action_size")):
        raise BadInput(
            f"env: {settings.env} gave a {type(env).__name__}. It must give one Brax, "
            "Playground or Gymnasium env."
        )
    compat.refuse_warp_model(env, settings.env)
    randomize = sources.randomizer(settings)
    kept_keys = [key.strip() for key in settings.keep_info.split(",")] if settings.keep_info else []
    try:
        with user_code.as_bad_input("env", settings.env):
            return JaxTask(
                env, settings.episode_length, settings.action_repeat, randomize, kept_keys
            )
    except BrokenContract as error:
        raise BadInput(f"env: in {settings.env}, {error}") from None
