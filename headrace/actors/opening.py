"""Opens the collector that suits an engine. JAX is imported only for an env that needs it."""

from typing import TYPE_CHECKING, cast

from headrace.actors.collectors import Collector, SteppingCollector
from headrace.actors.lane_collector import collector_on_lanes
from headrace.config.settings import Settings
from headrace.core.specs import RowFormat
from headrace.envs.api import EngineKind, Task
from headrace.envs.engines.engine import Engine
from headrace.envs.engines.lane_envs import LaneEnvs
from headrace.envs.loading import load_task, open_envs
from headrace.lanes import machine
from headrace.policies.exploring import Behaviour
from headrace.policies.spaces import EnvSpec

if TYPE_CHECKING:
    from headrace.envs.tasks.jax_task import JaxTask


def open_collector(
    settings: Settings,
    spec: EnvSpec,
    engine: Engine | None,
    count: int,
    behaviour: Behaviour,
    row_format: RowFormat | None = None,
) -> Collector:
    """A collector of `count` envs, for a role whose engine was selected in another process.

    Kernels that were built for this CPU are used as they come, without importing Brax or the env.
    With no `engine`, or with kernels for another CPU, one is selected and checked here.
    """
    if engine and engine.kind is not EngineKind.LANES:
        return collector_for(load_task(settings), engine, count, behaviour, row_format)
    if engine and engine.lane_build.target == machine.native_target():
        return collector_on_lanes(LaneEnvs(engine.lane_build, spec, count), behaviour, row_format)
    from headrace.envs.engines import selection

    task = load_task(settings)
    unchecked = selection.choose(task, settings.engine)
    rebuilt = selection.verify(task, unchecked, settings.engine)
    return collector_for(task, rebuilt, count, behaviour, row_format)


def collector_for(
    task: Task,
    engine: Engine,
    count: int,
    behaviour: Behaviour,
    row_format: RowFormat | None = None,
) -> Collector:
    """A collector of `count` envs of a loaded task.

    On lanes it writes its chunks in `row_format`, which saves the chunk builder a copy.
    """
    match engine.kind:
        case EngineKind.LANES:
            envs = LaneEnvs(engine.lane_build, task.spec, count)
            return collector_on_lanes(envs, behaviour, row_format)
        case EngineKind.XLA:
            from headrace.actors.xla_collector import XlaCollector

            return XlaCollector(cast("JaxTask", task), count, behaviour)
        case _:
            return SteppingCollector(open_envs(task, engine, count), task.spec, count, behaviour)
