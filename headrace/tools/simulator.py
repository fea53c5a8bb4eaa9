"""An env on a checked engine, for commands that step it in their own process."""

import sys

from headrace.config.settings import Settings
from headrace.envs.engines import selection as engines
from headrace.envs.engines.engine import Engine
from headrace.envs.loading import load_task
from headrace.envs.tasks.gymnasium_task import GymnasiumTask
from headrace.envs.tasks.jax_task import Task


def show_phase(phase: str) -> None:
    """On stderr, so that a command's result stays alone on stdout."""
    print(f"{phase[:1].upper()}{phase[1:]}...", file=sys.stderr)


def prepare(settings: Settings, say_why: bool = True) -> tuple[Task | GymnasiumTask, Engine]:
    task = load_task(settings)
    engine = engines.choose(task, settings.engine, show_phase)
    if not engine.trusted:
        show_phase("checking new kernels against XLA, once")
        engine = engines.verify(task, engine, settings.engine, show_phase)
    if say_why and engine.name == "xla" and settings.engine == "auto":
        print(f"The engine is {engine}.", file=sys.stderr)
    return task, engine
