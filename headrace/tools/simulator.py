"""An env on a checked engine, for commands that step it in their own process."""

import sys

from headrace.core.settings import Settings
from headrace.envs import engine as engines
from headrace.envs.host import HostTask
from headrace.envs.loading import load_task
from headrace.envs.plan import Engine
from headrace.envs.task import Task


def prepare(settings: Settings, say_why: bool = True) -> tuple[Task | HostTask, Engine]:
    task = load_task(settings)
    engine = engines.choose(task, settings.engine)
    if not engine.trusted:
        print("Checking new kernels against XLA, once...", file=sys.stderr)
        engine = engines.verify(task, engine, settings.engine)
    if say_why and engine.name == "xla" and settings.engine == "auto":
        print(f"The engine is {engine}.", file=sys.stderr)
    return task, engine
