"""Gets a collector for this process's CPU."""

from headrace.actors.collectors import Behaviour, Collector, SteppingCollector, XlaCollector
from headrace.core.settings import Settings
from headrace.core.specs import EnvSpec
from headrace.envs import engine as engines
from headrace.envs.host import HostTask
from headrace.envs.lane_envs import LaneEnvs
from headrace.envs.loading import load_task, open_envs
from headrace.envs.plan import Engine
from headrace.envs.task import Task
from headrace.lanes import machine


def open_collector(
    settings: Settings, spec: EnvSpec, engine: Engine, count: int, behaviour: Behaviour
) -> Collector:
    """Kernels built for this CPU are used as they come, without importing Brax or the env."""
    if engine.build is not None and engine.build.target == machine.host():
        return SteppingCollector(LaneEnvs(engine.build, spec, count), count, behaviour)
    task = load_task(settings)
    if engine.build is not None:
        engine = engines.verify(task, engines.choose(task, settings.engine), settings.engine)
    return collector_for(task, engine, count, behaviour)


def collector_for(
    task: Task | HostTask, engine: Engine, count: int, behaviour: Behaviour
) -> Collector:
    if isinstance(task, Task) and engine.build is None:
        return XlaCollector(task, count, behaviour)
    return SteppingCollector(open_envs(task, engine, count), count, behaviour)
