"""From settings to a task, and from a task and its engine to a batch of envs."""

import sys
from typing import TYPE_CHECKING

from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.envs import sources
from headrace.envs.api import Envs
from headrace.envs.engines.engine import Engine
from headrace.envs.engines.lane_envs import LaneEnvs
from headrace.envs.sources import user_code, warp
from headrace.envs.tasks.gymnasium_task import GymnasiumEnvs, GymnasiumTask

if TYPE_CHECKING:
    from headrace.envs.tasks.jax_task import Task


def load_task(settings: Settings) -> "Task | GymnasiumTask":
    if sources.is_registered_with_gymnasium(settings.env):  # it needs no JAX
        make = sources.factory(settings)
        return GymnasiumTask(make(), make, settings)
    import jax

    from headrace.envs.tasks.jax_task import Task

    with jax.default_device(jax.devices("cpu")[0]):
        make = sources.factory(settings)
        env = make()
        if "gymnasium" in sys.modules and isinstance(env, sys.modules["gymnasium"].Env):
            return GymnasiumTask(env, make, settings)
        if not all(hasattr(env, part) for part in ("reset", "step", "action_size")):
            raise BadInput(
                f"env: {settings.env} gave a {type(env).__name__}. It must give one Brax, "
                "Playground or Gymnasium env."
            )
        warp.refuse(env, settings.env)
        randomize = user_code.find("randomize", settings.randomize) if settings.randomize else None
        with sources.adapted(), user_code.blamed("env", settings.env):
            return Task(env, settings.episode_length, settings.action_repeat, randomize)


def open_envs(task: "Task | GymnasiumTask", engine: Engine, count: int) -> Envs:
    if isinstance(task, GymnasiumTask):
        return GymnasiumEnvs(task, count)
    if engine.build is not None:
        return LaneEnvs(engine.build, task.spec, count)
    from headrace.envs.engines.xla_envs import XlaEnvs

    return XlaEnvs(task, count)
