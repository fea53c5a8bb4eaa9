"""Every env's engine, speed and agreement with XLA: the table in docs/envs.md.

python benchmarks/all_envs.py [WORD ...]      only the rows that contain one of the words
"""

import re
import sys
from typing import NamedTuple, cast

import numpy as np

from common.agreement import Agreement, measure_agreement, warmed_up_envs, whole_episodes
from common.arguments import is_selected
from common.processes import alone, on_each_core
from common.tables import print_header, print_row
from headrace import BadInput
from headrace.config.settings import Settings
from headrace.envs import sources
from headrace.envs.engines import selection
from headrace.envs.loading import load_task, open_envs
from headrace.envs.sources.built_in import BUILT_IN
from headrace.envs.tasks.jax_task import JaxTask
from headrace.lanes import frames
from headrace.lanes.cache import Build
from headrace.lanes.reference import BATCH
from headrace.tools.bench.env import RandomPlay

LANE_ENVS = 256
XLA_ENVS = 64


class Case(NamedTuple):
    """An env on one backend."""

    settings: Settings
    backend: str  # as the table shows it


class Result(NamedTuple):
    """A case's cells, and a note for below the table."""

    engine: str
    speed: str = "-"
    percentile_99: str = "-"
    worst: str = "-"
    note: str = ""


def all_cases() -> list[Case]:
    sources.load(Settings(env="fast"))  # imports MuJoCo without its notices
    from mujoco_playground import dm_control_suite

    cases = []
    for env, backends in BUILT_IN.items():
        if not backends:
            cases.append(Case(Settings(env=env), "-"))
        cases += [Case(Settings(env=env, backend=backend), backend) for backend in backends]
    cases += [Case(Settings(env=f"playground:{name}"), "mjx") for name in dm_control_suite.ALL_ENVS]
    return cases


def agreement_of(settings: Settings, task: JaxTask, build: Build) -> Agreement:
    """Compares one step of the kernel with the reference that its check uses."""
    envs, random_actions = warmed_up_envs(build, task.spec, BATCH)
    start = envs.episodes()
    action = random_actions()
    words = np.hstack([start, action.view(np.int32)])
    outputs = task.step.reference(frames.from_words(task.step.inputs, words))
    expected = outputs[: len(task.spec.obs)]
    envs.step(action)
    episodes = whole_episodes(task, start)
    return measure_agreement(envs.observe(), expected, settings, episodes, action)


def measure(case: Case) -> Result:
    try:
        task = cast(JaxTask, load_task(case.settings))
    except BadInput as error:
        return Result("none", note=f"it does not load: {str(error).splitlines()[0]}")
    engine = selection.verify(task, selection.choose(task, "auto"), "auto")
    count = LANE_ENVS if engine.build else XLA_ENVS
    play = RandomPlay(open_envs(task, engine, count), count, task.spec.action_size)
    play()  # XLA compiles here
    with alone():
        speed = f"{play.steps_per_second(seconds=0.3):,.0f}"
    if engine.build is None:
        return Result(engine.name, speed, note=re.sub(r"\S*site-packages/", "", str(engine)))
    return Result(engine.name, speed, *agreement_of(case.settings, task, engine.build))


def main(words: list[str]) -> None:
    cases = [
        case for case in all_cases() if is_selected(f"{case.settings.env} | {case.backend}", words)
    ]
    print_header("Env", "Backend", "Engine", "Steps/s", "Error, p99", "Worst")
    notes = []
    for case, result in zip(cases, on_each_core(measure, cases), strict=True):
        *cells, note = result
        print_row(case.settings.env, case.backend, *cells)
        if note:
            notes.append(f"- {case.settings.env}, {case.backend}: {note}")
            print(notes[-1], file=sys.stderr, flush=True)
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
