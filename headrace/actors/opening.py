"""Gets a collector for this process's CPU."""

from headrace.actors.collectors import Behaviour, Collector, LaneCollector, XlaCollector
from headrace.core.settings import Settings
from headrace.core.specs import EnvSpec
from headrace.envs import engine as engines
from headrace.envs.plan import Engine
from headrace.envs.task import Task
from headrace.lanes import machine


def open_collector(
    settings: Settings, spec: EnvSpec, engine: Engine, count: int, behaviour: Behaviour
) -> Collector:
    """Kernels built for this CPU are used as they come, without importing Brax or the env."""
    if engine.build is None or engine.build.target != machine.host():
        task = Task.load(settings)
        if engine.build is not None:
            engine = engines.verify(task, engines.choose(task, settings.engine), settings.engine)
    if engine.build is None:
        return XlaCollector(task, count, behaviour)
    return LaneCollector(engine.build, spec, count, behaviour)
