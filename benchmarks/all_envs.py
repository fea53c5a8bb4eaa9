"""Every env's engine, speed and agreement with XLA: the table in docs/envs.md.

python benchmarks/all_envs.py [WORD ...]      only the rows that contain one of the words
"""

import re
import sys
from typing import Any

import numpy as np
from agreement import Agreement, whole_episodes
from measures import alone, on_each_core, under_way

from headrace import BadInput
from headrace.config.settings import Settings
from headrace.envs import sources
from headrace.envs.engines import selection as engines
from headrace.envs.loading import load_task, open_envs
from headrace.lanes import frames
from headrace.lanes.reference import BATCH
from headrace.tools.bench.env import RandomPlay

ENVS, XLA_ENVS = 256, 64


def rows() -> dict[str, Settings]:
    sources.load(Settings(env="fast"))  # imports MuJoCo without its notices
    from mujoco_playground import dm_control_suite

    found = {
        f"{env} | {backend or '-'}": Settings(env=env, backend=backend)
        for env, backends in sources.BUILT_IN.items()
        for backend in backends or [None]
    }
    for name in dm_control_suite.ALL_ENVS:
        found[f"playground:{name} | mjx"] = Settings(env=f"playground:{name}")
    return found


def agreement_of(settings: Settings, task: Any, build: Any) -> Agreement:
    envs, actions = under_way(build, task.spec, BATCH)
    start, action = envs.episodes(), actions()
    words = np.hstack([start, action.view(np.int32)])
    expected = task.step.reference(frames.from_words(task.step.inputs, words))[: len(task.spec.obs)]
    envs.step(action)
    return Agreement.of(envs.observe(), expected, settings, whole_episodes(task, start), action)


def examine(settings: Settings) -> tuple[str, str]:
    """A row's cells, and a note if it needs one."""
    try:
        task: Any = load_task(settings)
    except BadInput as error:
        return "none | - | - | -", f"it does not load: {str(error).splitlines()[0]}"
    engine = engines.verify(task, engines.choose(task, "auto"), "auto")
    count = ENVS if engine.build else XLA_ENVS
    play = RandomPlay(open_envs(task, engine, count), count, task.spec.action_size)
    play()  # XLA compiles here
    with alone():
        speed = play.steps_per_second(seconds=0.3)
    if engine.build is None:
        return f"xla | {speed:,.0f} | - | -", re.sub(r"\S*site-packages/", "", str(engine))
    agreement = agreement_of(settings, task, engine.build)
    return f"lanes | {speed:,.0f} | {agreement.cells}", agreement.note


if __name__ == "__main__":
    chosen = {name: s for name, s in rows().items() if any(w in name for w in sys.argv[1:] or [""])}
    print("| Env | Backend | Engine | Steps/s | Error, p99 | Worst |\n" + "| --- " * 6 + "|")
    notes = []
    for name, (cells, note) in zip(chosen, on_each_core(examine, [*chosen.values()]), strict=True):
        print(f"| {name} | {cells} |", flush=True)
        if note:
            notes.append(f"- {name.replace(' |', ',')}: {note}")
            print(notes[-1], file=sys.stderr, flush=True)
    print("", *notes, sep="\n")
