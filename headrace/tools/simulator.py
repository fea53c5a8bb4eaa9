"""Loads an env onto a checked engine, for the commands that step it in their own process."""

import sys
from dataclasses import replace
from typing import cast

from headrace.config import keywords
from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.envs.api import EngineKind, Task
from headrace.envs.engines import selection
from headrace.envs.engines.engine import Engine
from headrace.envs.loading import load_task
from headrace.envs.tasks import walk
from headrace.launch.prepare.inspecting.task_origin import load_with_origin
from headrace.runs.origin import Origin, differences

MUJOCO = "mujoco"  # in place of an engine's name


def show_phase(phase: str) -> None:
    """Prints a phase on stderr, so that a command's result stays alone on stdout."""
    print(f"{phase[:1].upper()}{phase[1:]}...", file=sys.stderr)


def prepare(
    settings: Settings, warn: bool = True, trained_on: Origin | None = None
) -> tuple[Task, Engine]:
    """Loads the task, and selects and checks its engine.

    With `warn`, the task's warnings go to stderr, and so does the reason why it is not on lanes.
    Each way in which the env differs from the one that a policy was `trained_on` goes there too.
    """
    task = _load_and_compare(settings, trained_on) if trained_on else load_task(settings)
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


def prepare_in_mujoco(settings: Settings, trained_on: Origin | None) -> tuple[Task, Engine]:
    """Like `prepare`, for a walking task whose physics is C MuJoCo's, on the user's own model.

    The task is first loaded as it trained, since only that can be compared with `trained_on`.
    """
    task = _load_and_compare(settings, trained_on) if trained_on else load_task(settings)
    walker = walk.inside(getattr(task, "env", None))
    if walker is None:
        raise BadInput(
            f"sim: C MuJoCo plays only a walking task, such as walk:robot.xml, and {settings.env} "
            "steps its own physics. Drop --sim."
        )
    from headrace.envs.tasks.jax_task import JaxTask

    walk.move_to_mujoco(walker)
    in_mujoco = JaxTask(cast(JaxTask, task).env, task.episode_length, task.action_repeat)
    return in_mujoco, Engine(EngineKind.XLA)


def _load_and_compare(settings: Settings, trained_on: Origin) -> Task:
    task, origin = load_with_origin(settings)
    changes = []
    old_keywords = trained_on.env_args
    if old_keywords is None:  # an older run does not say
        old_keywords = origin.env_args
    if settings.eval_env_args:  # the run's own, so they are no change
        old_keywords = keywords.merged(old_keywords or {}, settings.eval_env_args)
        trained_on = replace(trained_on, trace=None)
    if keywords.as_text(old_keywords) != keywords.as_text(origin.env_args):
        changes.append(f"env_args was {old_keywords}, and is {origin.env_args}.")
        trained_on = replace(trained_on, trace=None)  # that explains another trace
    changes += differences(trained_on, origin)
    if changes:
        print("Since the policy was trained:", *changes, sep="\n  ", file=sys.stderr)
    return task
