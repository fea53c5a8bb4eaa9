"""Scores a saved policy in the env as its library gives it: no lanes, and none of our episodes."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import headrace
from headrace.config.settings import Settings
from headrace.envs import compat, sources
from headrace.policies.policy import Policy

EPISODES = 128
STEPS = 1000  # the time limit of a JAX env that states none
SEED = 1234
_AT_TARGET = 0.05  # metres from the cube to its target, at an episode's end


class Score(NamedTuple):
    """Means over the episodes played."""

    mean_return: float
    terminated: float  # the share of episodes that ended before their time limit
    metrics: dict[str, float]  # the env's own, as means over steps


def score(env: str, run: Path, episodes: int = EPISODES) -> Score:
    """Plays the run's policy for one episode from each of that many starts."""
    policy = headrace.load_policy(run)
    if env.startswith("gymnasium:"):
        return _score_in_gymnasium(env.removeprefix("gymnasium:"), policy)
    return _score_in_jax(env, policy, episodes)


@cache
def _stock_env(name: str) -> tuple[Any, Callable[..., Any], Callable[..., Any]]:
    """The env, with its batched reset and step."""
    import jax

    env = sources.load(Settings(env=name))
    return env, jax.jit(jax.vmap(env.reset)), jax.jit(jax.vmap(env.step))


def _score_in_jax(name: str, policy: Policy, episodes: int) -> Score:
    import jax

    env, reset, step = _stock_env(name)
    playing = np.ones(episodes, bool)
    total_reward = 0.0
    steps = 0
    with compat.patched():
        state = reset(jax.random.split(jax.random.PRNGKey(SEED), episodes))
        metric_sums = dict.fromkeys(state.metrics, 0.0)
        for _ in range(getattr(env, "_config", {}).get("episode_length", STEPS)):
            state = step(state, policy(state.obs))
            total_reward += np.asarray(state.reward)[playing].sum()
            steps += playing.sum()
            for key in metric_sums:
                metric_sums[key] += np.asarray(state.metrics[key])[playing].sum()
            playing &= np.asarray(state.done) == 0
    means = {key: float(total / steps) for key, total in metric_sums.items()}
    if name == "playground:PandaPickCube":
        gaps = np.linalg.norm(state.info["target_pos"] - state.data.xpos[:, env._obj_body], axis=1)
        means["at_target"] = float(np.mean(playing & (gaps < _AT_TARGET)))
    return Score(float(total_reward / episodes), float(1 - playing.mean()), means)


def _score_in_gymnasium(name: str, policy: Policy) -> Score:
    import gymnasium

    env = gymnasium.make(name)
    total_reward = 0.0
    terminations = 0
    for episode in range(EPISODES):
        obs, _ = env.reset(seed=SEED + episode)
        terminated = truncated = False
        while not (terminated or truncated):
            obs, reward, terminated, truncated, _ = env.step(policy(obs))
            total_reward += float(reward)
        terminations += terminated
    return Score(total_reward / EPISODES, terminations / EPISODES, {})
