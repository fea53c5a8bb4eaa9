"""`headrace check`: whether an env will train, and how fast it steps."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from headrace.agents import make_agent
from headrace.config.settings import Settings
from headrace.core.specs import STATE
from headrace.envs.api import culprit
from headrace.envs.loading import open_envs
from headrace.envs.tasks.gymnasium_task import GymnasiumTask
from headrace.tools.bench.env import RandomPlay
from headrace.tools.simulator import prepare, show_phase

_ENVS, _STEPS = 64, 200


def check(settings: Settings) -> dict[str, Any]:
    task, engine = prepare(settings, say_why=False)
    spec = task.spec
    make_agent(settings, spec)  # it refuses observation keys that the env lacks
    if isinstance(task, GymnasiumTask):
        dtypes = task.dtypes
    else:
        parts = {STATE: task.whole.state.obs} if spec.plain_obs else task.whole.state.obs
        dtypes = {key: part.dtype.name for key, part in parts.items()}

    show_phase("playing random steps")
    envs = open_envs(task, engine, _ENVS)
    play = RandomPlay(envs, _ENVS, spec.action_size)
    first = envs.observe()
    starts = len(np.unique(np.hstack([x.reshape(_ENVS, -1) for x in first.values()]), axis=0))
    bad_steps, field, rewards = 0, None, set()
    for step in range(_STEPS):
        outcome = play()
        if outcome.bad.any():
            bad_steps += int(outcome.bad.sum())
            field = field or (step == 0 and culprit(first)) or culprit(play.obs, outcome.reward)
        rewards.update(outcome.reward[~outcome.bad][:4].tolist())

    problems, warnings = list[str](), list[str]()
    if bad_steps:
        finding = f"{bad_steps:,} of {_ENVS * _STEPS:,} random steps gave NaN or huge numbers"
        finding += f", first in {field or 'its physics'}"
        (problems if bad_steps > _ENVS * _STEPS / 2 else warnings).append(finding)
    if starts == 1:
        warnings.append(f"all {_ENVS} resets gave one observation: does reset use its key?")
    if len(rewards) == 1:
        warnings.append(f"the reward was always {rewards.pop():g} under random actions")
    return {
        "ok": not problems,
        "env": settings.env,
        "backend": spec.backend,
        "observations": {key: {"shape": spec.obs[key], "dtype": dtypes[key]} for key in spec.obs},
        "action_size": spec.action_size,
        "episode_length": task.episode_length,
        "action_repeat": task.action_repeat,
        "metrics": spec.metrics,
        "distinct_starts": starts,
        "bad_steps": bad_steps,
        "engine": engine.name,
        "engine_reason": engine.reason or None,
        "steps_per_second": play.steps_per_second(),
        "warnings": warnings,
        "problems": problems,
    }


def in_words(result: dict[str, Any]) -> Iterator[str]:
    seen = (f"{key} {p['shape']} {p['dtype']}" for key, p in result["observations"].items())
    rows = {
        "env": result["env"] + (f" ({result['backend']} backend)" if result["backend"] else ""),
        "observes": ", ".join(seen),
        "actions": result["action_size"],
        "episodes": "{episode_length:,} steps, action repeat {action_repeat}".format(**result),
        "metrics": ", ".join(result["metrics"]) or "none",
        "resets": f"{result['distinct_starts']} different starts in {_ENVS}",
        "values": f"{result['bad_steps']:,} bad steps in {_ENVS * _STEPS:,}",
        "engine": ", because ".join(filter(None, (result["engine"], result["engine_reason"]))),
        "speed": f"{result['steps_per_second']:,.0f} steps/s on one core",
    }
    for label, text in (*rows.items(), *(("warning", warning) for warning in result["warnings"])):
        yield f"{label:<10}{text}"
    if result["ok"]:
        yield "It will train."
