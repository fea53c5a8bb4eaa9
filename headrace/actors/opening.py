"""Gets a collector for this process's CPU. JAX is loaded only for an env that needs it."""

from typing import TYPE_CHECKING

from headrace.actors.collectors import Collector, SteppingCollector
from headrace.core.exploring import Behaviour
from headrace.core.settings import Settings
from headrace.core.specs import EnvSpec
from headrace.envs.host import HostTask
from headrace.envs.lane_envs import LaneEnvs
from headrace.envs.loading import load_task, open_envs
from headrace.envs.plan import Engine
from headrace.lanes import machine

if TYPE_CHECKING:
    from headrace.envs.task import Task


def open_collector(
    settings: Settings, spec: EnvSpec, engine: Engine, count: int, behaviour: Behaviour
) -> Collector:
    """Kernels built for this CPU are used as they come, without importing Brax or the env."""
    if engine.build is not None and engine.build.target == machine.host():
        return SteppingCollector(LaneEnvs(engine.build, spec, count), spec, count, behaviour)
    task = load_task(settings)
    if engine.build is not None:
        from headrace.envs import engine as engines

        engine = engines.verify(task, engines.choose(task, settings.engine), settings.engine)
    return collector_for(task, engine, count, behaviour)


def collector_for(
    task: "Task | HostTask", engine: Engine, count: int, behaviour: Behaviour
) -> Collector:
    if isinstance(task, HostTask) or engine.build is not None:
        return SteppingCollector(open_envs(task, engine, count), task.spec, count, behaviour)
    from headrace.actors.xla_collector import XlaCollector

    return XlaCollector(task, count, behaviour)
