"""The table of engines: how each kind opens a batch of envs.

An engine gets only tasks that list its kind in `Task.engines`, so it knows their class.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from headrace.envs.api import EngineKind, Envs, Task
from headrace.envs.engines.engine import Engine
from headrace.envs.engines.gymnasium_envs import GymnasiumEnvs
from headrace.envs.engines.lane_envs import LaneEnvs
from headrace.envs.tasks.gymnasium_task import GymnasiumTask

if TYPE_CHECKING:
    from headrace.envs.tasks.jax_task import JaxTask


def _open_lanes(task: Task, engine: Engine, count: int) -> Envs:
    return LaneEnvs(engine.lane_build, task.spec, count)


def _open_xla(task: Task, engine: Engine, count: int) -> Envs:
    from headrace.envs.engines.xla_envs import XlaEnvs  # the other engines need no JAX

    return XlaEnvs(cast("JaxTask", task), count)


def _open_gymnasium(task: Task, engine: Engine, count: int) -> Envs:
    return GymnasiumEnvs(cast(GymnasiumTask, task), count)


# The int is the number of envs.
ENGINES: dict[EngineKind, Callable[[Task, Engine, int], Envs]] = {
    EngineKind.LANES: _open_lanes,
    EngineKind.XLA: _open_xla,
    EngineKind.GYMNASIUM: _open_gymnasium,
}
