"""Lanes beside `jit(vmap(step))` on one core: speed, and agreement after one step.

python benchmarks/lanes.py [ENV,BACKEND ...]
"""

import os
import statistics
import sys
from collections.abc import Callable

if sys.platform == "linux":  # before JAX sizes its thread pool
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import numpy as np

from headrace.core.settings import Settings
from headrace.envs import engine
from headrace.envs.lane_envs import LaneEnvs
from headrace.envs.task import Task
from headrace.lanes import frames
from headrace.lanes.program import typed
from headrace.tools.bench_env import calls_per_second

ENVS = 128
CLASSIC = [
    f"{env},{backend}"
    for env in ("ant", "halfcheetah", "hopper", "walker2d", "humanoid")
    for backend in ("spring", "positional")
]


def in_turn(*sides: Callable[[], object]) -> list[float]:
    """Env steps a second of each side: the median of three turns of a second."""
    turns = [[ENVS * calls_per_second(side) for side in sides] for _ in range(3)]
    return [statistics.median(rates) for rates in zip(*turns, strict=True)]


def compare(name: str) -> float:
    env, _, backend = name.partition(",")
    task, rng = Task.load(Settings(env=env, backend=backend or None)), np.random.default_rng(0)
    build = engine.choose(task, "lanes").build
    assert build is not None
    lanes = LaneEnvs(build, task.spec, ENVS)

    def actions() -> np.ndarray:
        return rng.random((ENVS, task.spec.action_size), np.float32) * 2 - 1

    lanes.reset(np.arange(ENVS), rng)
    for _ in range(20):
        lanes.step(actions())
    reset = task.reset_program
    arrays = map(typed, reset.jaxpr.out_avals, frames.from_words(reset.outputs, lanes.episodes()))
    state = jax.tree.unflatten(jax.tree.structure(reset.result), arrays).state

    action = actions()
    stock_step = jax.jit(jax.vmap(task.env.step)).lower(state, action).compile()
    start, expected = jax.device_put(state), stock_step(state, action).obs
    lanes.step(action)
    got, expected = (np.hstack(jax.tree.leaves(obs)) for obs in (lanes.observe(), expected))
    errors = abs(got - expected) / (1 + abs(expected))

    xla_rate, lane_rate = in_turn(
        lambda: jax.block_until_ready(stock_step(start, actions())),
        lambda: (lanes.step(actions()), lanes.observe()),
    )
    print(
        f"| {name.replace(',', ', ')} | {xla_rate:,.0f} | {lane_rate:,.0f} "
        f"| {lane_rate / xla_rate:.1f} | {np.percentile(errors, 99):.0e} | {errors.max():.0e} |",
        flush=True,
    )
    return lane_rate / xla_rate


if __name__ == "__main__":
    print("| Env | XLA | Lanes | Ratio | Error, 99th percentile | Worst |")
    print("| --- | --- | --- | --- | --- | --- |")
    ratios = [compare(name) for name in sys.argv[1:] or CLASSIC]
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.1f}, least {min(ratios):.1f}")
