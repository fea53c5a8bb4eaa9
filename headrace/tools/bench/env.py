"""`headrace bench env`: env steps a second on one core, with random actions and real resets."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace.config.settings import Settings
from headrace.envs.api import Envs, StepResult, ended
from headrace.envs.loading import open_envs
from headrace.tools.simulator import prepare

_REPEATS = 3


class RandomPlay:
    """Each call takes one step in every env."""

    def __init__(self, envs: Envs, count: int, action_size: int) -> None:
        self._envs, self._shape, self._rng = envs, (count, action_size), np.random.default_rng(0)
        envs.reset(np.arange(count), self._rng)

    def __call__(self) -> StepResult:
        outcome = self._envs.step(self._rng.random(self._shape, np.float32) * 2 - 1)
        self.obs = self._envs.observe()
        if (over := np.flatnonzero(ended(outcome))).size:
            self._envs.reset(over, self._rng)
        return outcome

    def steps_per_second(self, seconds: float = 1.0) -> float:
        self()  # XLA compiles here
        return self._shape[0] * statistics.median(
            calls_per_second(self, seconds) for _ in range(_REPEATS)
        )


def bench_env(settings: Settings) -> dict[str, Any]:
    (task, engine), count = prepare(settings), settings.envs_per_actor
    play = RandomPlay(open_envs(task, engine, count), count, task.spec.action_size)
    return {
        "env": settings.env,
        "backend": task.spec.backend,
        "engine": engine.name,
        "envs": count,
        "steps_per_second": play.steps_per_second(),
    }


def calls_per_second(work: Callable[[], object], seconds: float = 1.0) -> float:
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        work()
        calls += 1
    return calls / elapsed
