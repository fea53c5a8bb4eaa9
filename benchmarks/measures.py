"""What the benchmarks of the simulator share."""

import os
import statistics
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace.envs.lane_envs import LaneEnvs
from headrace.tools.bench_env import calls_per_second


def keep_to_one_core() -> None:
    """Call it before JAX first computes, which is when it sizes its thread pool."""
    os.environ.update(JAX_PLATFORMS="cpu", PJRT_NPROC="1")
    if sys.platform == "linux":
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def random_actions(count: int, size: int) -> Callable[[], np.ndarray]:
    rng = np.random.default_rng(0)
    return lambda: rng.random((count, size), np.float32) * 2 - 1


def under_way(build: Any, spec: Any, count: int) -> tuple[LaneEnvs, Callable[[], np.ndarray]]:
    """Envs that are 20 random steps into their episodes, and a source of further actions."""
    envs, actions = LaneEnvs(build, spec, count), random_actions(count, spec.action_size)
    envs.reset(np.arange(count), np.random.default_rng(1))
    for _ in range(20):
        envs.step(actions())
    return envs, actions


def errors(got: list[Any], expected: list[Any]) -> str:
    """Two table cells: the 99th percentile and the worst of |difference| / (1 + |reference|)."""
    a, b = (np.hstack([np.reshape(x, (len(x), -1)) for x in side]) for side in (got, expected))
    relative = abs(a - b) / (1 + abs(b))
    return f"{np.percentile(relative, 99):.0e} | {relative.max():.0e}".replace("e-0", "e-")


def in_turn(*sides: Callable[[], object]) -> list[float]:
    """Calls a second of each side: the median of three turns of a second."""
    turns = [[calls_per_second(side) for side in sides] for _ in range(3)]
    return [statistics.median(rates) for rates in zip(*turns, strict=True)]
