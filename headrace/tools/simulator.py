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


def prepare(settings: Settings, report_fallback: bool = True) -> tuple[Task, Engine]:
    """Loads the task, and selects and checks its engine.

    With `report_fallback`, an env that could not run on lanes gets a line on stderr that says why.
    """
    task = load_task(settings)
    engine = selection.choose(task, settings.engine, show_phase)
    if not engine.trusted:
        show_phase("checking new kernels against XLA, once")
        engine = selection.verify(task, engine, settings.engine, show_phase)
    fell_back = engine.kind is EngineKind.XLA and selection.forced_kind(settings.engine) is None
    if report_fallback and fell_back:
        print(f"The engine is {engine}.", file=sys.stderr)
    return task, engine
