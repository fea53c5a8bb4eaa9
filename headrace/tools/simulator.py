"""Loads an env onto a checked engine, for the commands that step it in their own process."""

import sys

from headrace.config.settings import Settings
from headrace.envs.api import EngineKind, Task
from headrace.envs.engines import selection
from headrace.envs.engines.engine import Engine
from headrace.envs.loading import load_task


def show_phase(phase: str) -> None:
    """Prints a phase on stderr, so that a command's result stays alone on stdout."""
    print(f"{phase[:1].upper()}{phase[1:]}...", file=sys.stderr)


def prepare(settings: Settings, warn: bool = True) -> tuple[Task, Engine]:
    """Loads the task, and selects and checks its engine.

    With `warn`, the task's warnings go to stderr, and so does the reason why it is not on lanes.
    """
    task = load_task(settings)
    if warn:
        for warning in task.warnings:
            print(f"Warning: {warning}", file=sys.stderr)
    engine = selection.choose(task, settings.engine, show_phase)
    if not engine.trusted:
        show_phase("checking new kernels against XLA, once")
        engine = selection.verify(task, engine, settings.engine, show_phase)
    fell_back = engine.kind is EngineKind.XLA and selection.forced_kind(settings.engine) is None
    if warn and fell_back:
        print(f"The engine is {engine}.", file=sys.stderr)
    return task, engine
