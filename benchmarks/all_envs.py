"""Every env's engine, speed and agreement with XLA: the table in docs/envs.md.

python benchmarks/all_envs.py [WORD ...]      only the rows that contain one of the words

Envs are compiled and checked two at a time. Then each is timed alone, on one core.
"""

import multiprocessing
import os
import re
import sys
from typing import Any

import numpy as np
from measures import errors, keep_to_one_core, under_way

from headrace import BadInput
from headrace.core.settings import Settings
from headrace.envs import engine as engines
from headrace.envs import sources
from headrace.envs.lane_envs import LaneEnvs
from headrace.envs.loading import load_task, open_envs
from headrace.envs.plan import Engine
from headrace.lanes import check, frames
from headrace.tools.bench_env import RandomPlay

ENVS = 256


def rows() -> dict[str, Settings]:
    sources.load(Settings(env="fast"))  # imports MuJoCo without its notices
    from mujoco_playground import dm_control_suite

    found = {
        f"{env} | {backend or '-'}": Settings(env=env, backend=backend)
        for env, backends in sources.BUILT_IN.items()
        for backend in backends or [None]
    }
    found["barkour_joystick, terrain=hfield | mjx"] = Settings(
        env="barkour_joystick", env_args={"terrain": "hfield"}
    )
    for name in dm_control_suite.ALL_ENVS:
        found[f"playground:{name} | mjx"] = Settings(env=f"playground:{name}")
    return found


def examine(settings: Settings) -> tuple[Any, Engine, str]:
    """The env's spec, its checked engine, and the cells for its agreement."""
    try:
        task: Any = load_task(settings)
    except BadInput as error:
        return None, Engine("none", reason=str(error)), "- | -"
    engine = engines.verify(task, engines.choose(task, "auto"), "auto")
    print(settings.env, settings.backend, engine, file=sys.stderr, flush=True)
    if engine.build is None:
        return task.spec, engine, "- | -"
    envs, actions = under_way(engine.build, task.spec, check.BATCH)
    action = actions()
    words = np.hstack([envs.episodes(), action.view(np.int32)])
    expected = task.step.reference(frames.from_words(task.step.inputs, words))
    envs.step(action)
    return task.spec, engine, errors(list(envs.observe().values()), expected[: len(task.spec.obs)])


def speed(settings: Settings, spec: Any, engine: Engine) -> str:
    if spec is None:
        return "-"
    if engine.build is None:
        envs = open_envs(load_task(settings), engine, ENVS)
    else:
        envs = LaneEnvs(engine.build, spec, ENVS)
    return f"{RandomPlay(envs, ENVS, spec.action_size).steps_per_second(seconds=0.3):,.0f}"


if __name__ == "__main__":
    os.environ.update(JAX_PLATFORMS="cpu", PJRT_NPROC="1")
    chosen = {name: s for name, s in rows().items() if any(w in name for w in sys.argv[1:] or [""])}
    with multiprocessing.get_context("spawn").Pool(2, maxtasksperchild=6) as pool:
        results = pool.map(examine, chosen.values(), chunksize=1)
    keep_to_one_core()
    print("| Env | Backend | Engine | Steps/s | Error, p99 | Worst |\n" + "| --- " * 6 + "|")
    reasons = []
    for (name, settings), (spec, engine, agreement) in zip(chosen.items(), results, strict=True):
        print(
            f"| {name} | {engine.name} | {speed(settings, spec, engine)} | {agreement} |",
            flush=True,
        )
        if engine.reason:
            reason = re.sub(r"\S*site-packages/", "", engine.reason)
            reasons.append(f"- {name.replace(' |', ',')}: {engine.name}, because {reason}")
    print("", *reasons, sep="\n")
