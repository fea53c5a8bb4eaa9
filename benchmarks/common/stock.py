"""A saved policy played in the env as its library gives it: no lanes, and none of our episodes."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import headrace
from headrace.config.settings import Settings
from headrace.envs import sources

EPISODES, STEPS, SEED = 128, 1000, 1234


class Replay(NamedTuple):
    mean_return: float
    terminated: float  # the share of episodes that ended before their time limit
    metrics: dict[str, float]  # the env's own, as means over steps


def replay(env: str, run: Path) -> Replay:
    """The first episode of each of 128 envs."""
    play = _gymnasium if env.startswith("gymnasium:") else _jax
    return play(env, headrace.load_policy(run))


@cache
def _compiled(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    import jax

    env = sources.load(Settings(env=name))
    return jax.jit(jax.vmap(env.reset)), jax.jit(jax.vmap(env.step))


def _jax(name: str, policy: Any) -> Replay:
    import jax

    reset, step = _compiled(name)
    state = reset(jax.random.split(jax.random.PRNGKey(SEED), EPISODES))
    going, total, steps, sums = np.ones(EPISODES, bool), 0.0, 0, dict.fromkeys(state.metrics, 0.0)
    for _ in range(STEPS):
        state = step(state, policy(state.obs))
        total, steps = total + np.asarray(state.reward)[going].sum(), steps + going.sum()
        for key in sums:
            sums[key] += np.asarray(state.metrics[key])[going].sum()
        going &= np.asarray(state.done) == 0
    means = {key: float(value / steps) for key, value in sums.items()}
    return Replay(float(total / EPISODES), float(1 - going.mean()), means)


def _gymnasium(name: str, policy: Any) -> Replay:
    import gymnasium

    env, total, ends = gymnasium.make(name.partition(":")[2]), 0.0, 0
    for episode in range(EPISODES):
        obs, terminated, truncated = env.reset(seed=SEED + episode)[0], False, False
        while not (terminated or truncated):
            obs, reward, terminated, truncated, _ = env.step(policy(obs))
            total += float(reward)
        ends += terminated
    return Replay(total / EPISODES, ends / EPISODES, {})
