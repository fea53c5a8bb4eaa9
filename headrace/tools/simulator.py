"""An env on a checked engine, for commands that step it in their own process."""

import sys

from headrace.core.settings import Settings
from headrace.envs import engine as engines
from headrace.envs import sources
from headrace.envs.plan import Engine
from headrace.envs.task import Task


def prepare(settings: Settings) -> tuple[Task, Engine]:
    task = Task.load(settings)
    with sources.users_code(settings.env):
        task.step_program  # noqa: B018
    engine = engines.choose(task, settings.engine)
    if not engine.trusted:
        print("Checking new kernels against XLA, once...", file=sys.stderr)
        engine = engines.verify(task, engine, settings.engine)
    if engine.build is None and settings.engine == "auto":
        print(f"The engine is {engine}.", file=sys.stderr)
    return task, engine
