"""The table of engines: how each kind opens a batch of envs, and what that batch allows.

An engine gets only tasks that list its kind in `Task.engines`, so it knows their class.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from headrace.envs.api import EngineKind, Envs, Task
from headrace.envs.engines.engine import Engine
from headrace.envs.engines.gymnasium_envs import GymnasiumEnvs
from headrace.envs.engines.lane_envs import LaneEnvs
from headrace.envs.tasks.gymnasium_task import GymnasiumTask

if TYPE_CHECKING:
    from headrace.envs.tasks.jax_task import JaxTask


@dataclass(frozen=True)
class EngineTraits:
    """One row of the table."""

    open_envs: Callable[[Task, Engine, int], Envs]  # the int is the number of envs
    can_step_after_end: bool  # whether an env whose episode is over may be stepped before a reset


def _open_lanes(task: Task, engine: Engine, count: int) -> Envs:
    return LaneEnvs(engine.lane_build, task.spec, count)


def _open_xla(task: Task, engine: Engine, count: int) -> Envs:
    from headrace.envs.engines.xla_envs import XlaEnvs  # the other engines need no JAX

    return XlaEnvs(cast("JaxTask", task), count)


def _open_gymnasium(task: Task, engine: Engine, count: int) -> Envs:
    return GymnasiumEnvs(cast(GymnasiumTask, task), count)


ENGINES = {
    EngineKind.LANES: EngineTraits(_open_lanes, can_step_after_end=True),
    EngineKind.XLA: EngineTraits(_open_xla, can_step_after_end=True),
    EngineKind.GYMNASIUM: EngineTraits(_open_gymnasium, can_step_after_end=False),
}
