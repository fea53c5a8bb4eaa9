"""Gets a collector for this process's CPU. JAX is loaded only for an env that needs it."""

from typing import TYPE_CHECKING

from headrace.actors.collectors import Collector, SteppingCollector
from headrace.actors.lane_collector import LaneCollector
from headrace.config.settings import Settings
from headrace.core.specs import EnvSpec
from headrace.envs.engines.engine import Engine
from headrace.envs.engines.lane_envs import LaneEnvs
from headrace.envs.loading import load_task
from headrace.envs.tasks.gymnasium_task import GymnasiumEnvs, GymnasiumTask
from headrace.lanes import machine
from headrace.policies.exploring import Behaviour, Exploration

if TYPE_CHECKING:
    from headrace.envs.tasks.jax_task import Task


def open_collector(
    settings: Settings, spec: EnvSpec, engine: Engine, count: int, behaviour: Behaviour
) -> Collector:
    """Kernels built for this CPU are used as they come, without importing Brax or the env."""
    if engine.build is not None and engine.build.target == machine.host():
        return _on_lanes(LaneEnvs(engine.build, spec, count), behaviour, settings)
    task = load_task(settings)
    if engine.build is not None:
        from headrace.envs.engines import selection as engines

        engine = engines.verify(task, engines.choose(task, settings.engine), settings.engine)
    return collector_for(task, engine, count, behaviour, settings)


def collector_for(
    task: "Task | GymnasiumTask",
    engine: Engine,
    count: int,
    behaviour: Behaviour,
    settings: Settings | None = None,
) -> Collector:
    """`settings` say how its chunks will be folded into rows, which saves copying them."""
    if isinstance(task, GymnasiumTask):
        return SteppingCollector(GymnasiumEnvs(task, count), task.spec, count, behaviour)
    if engine.build is not None:
        return _on_lanes(LaneEnvs(engine.build, task.spec, count), behaviour, settings)
    from headrace.actors.xla_collector import XlaCollector

    return XlaCollector(task, count, behaviour)


def _on_lanes(envs: LaneEnvs, behaviour: Behaviour, settings: Settings | None) -> Collector:
    """An exploration is compiled into a native loop. Any other behaviour runs in Python."""
    if isinstance(behaviour, Exploration):
        return LaneCollector(envs, behaviour, settings or Settings())
    return SteppingCollector(envs, envs.spec, envs.count, behaviour)
