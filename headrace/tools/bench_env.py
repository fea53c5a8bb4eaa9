"""`headrace bench env`: env steps a second on one core, with random actions and real resets."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from headrace.actors.collectors import XlaCollector
from headrace.core.settings import Settings
from headrace.envs.lane_envs import LaneEnvs
from headrace.envs.plan import Engine
from headrace.envs.task import Task, ended
from headrace.tools.simulator import prepare

_STEPS = 16
_REPEATS = 3


def bench_env(settings: Settings) -> dict[str, Any]:
    task, engine = prepare(settings)
    play = _player(task, engine, settings.envs_per_actor)
    play()  # XLA compiles here
    rates = [_STEPS * settings.envs_per_actor * calls_per_second(play) for _ in range(_REPEATS)]
    return {
        "env": settings.env,
        "backend": task.spec.backend,
        "engine": engine.name,
        "envs": settings.envs_per_actor,
        "steps_per_second": statistics.median(rates),
    }


def calls_per_second(work: Callable[[], object], seconds: float = 1.0) -> float:
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        work()
        calls += 1
    return calls / elapsed


def _player(task: Task, engine: Engine, count: int) -> Callable[[], object]:
    rng, shape = np.random.default_rng(0), (count, task.spec.action_size)
    if engine.build is None:
        collector = XlaCollector(
            task, count, lambda params, obs, key: (jax.random.uniform(key, shape, minval=-1), {})
        )
        collector.restart(rng)
        return lambda: collector.collect(None, _STEPS)

    envs = LaneEnvs(engine.build, task.spec, count)
    envs.reset(np.arange(count), rng)

    def play() -> None:
        for actions in rng.random((_STEPS, *shape), np.float32) * 2 - 1:
            if (over := np.flatnonzero(ended(envs.step(actions)))).size:
                envs.reset(over, rng)
            envs.observe()

    return play
