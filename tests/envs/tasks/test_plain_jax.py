"""Generated envs give the same rows on lanes, on XLA and in a plain Python loop."""

import random
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from brax.envs.base import State
from brax.envs.wrappers import training

from headrace.envs.api import ended
from headrace.envs.tasks.jax_task import JaxTask
from tests.envs.helpers import reset_envs

_SEEDS = range(8)
_ENVS = 2
_DECISIONS = 9

# What reset may put in a register, and what step may make of the register and an action.
_STARTS = (0, 3, 1, 0.5, False, np.int8(2), np.uint8(200), np.int32(1), np.float32(0.25))
_UPDATES = (
    lambda x, a: x + 0.125,
    lambda x, a: x + 1,
    lambda x, a: 0.5 * x + a,
    lambda x, a: x + (a > 0),
    lambda x, a: x + jnp.uint8(100),
    lambda x, a: (a * 100).astype(jnp.int8),
    lambda x, a: a > x,
    lambda x, a: 7,
)
# Each way to nest four registers, with the keys and the order in which Headrace should give them.
_OBSERVATIONS = (
    (lambda r: jnp.array(r), {"state": [0, 1, 2, 3]}),
    (lambda r: {"b": {"x": r[0], "y": r[1:3]}, "a": r[3]}, {"a": [3], "b/x": [0], "b/y": [1, 2]}),
    (lambda r: [jnp.array(r[:3]), {"z": r[3]}], {"0": [0, 1, 2], "1/z": [3]}),
)


class Generated:
    """Four registers of random types, which are all observed. The last follows the first."""

    action_size = 1

    def __init__(self, rng):
        self.starts = [rng.choice(_STARTS) for _ in range(3)] + [0]
        self.updates = [rng.choice(_UPDATES) for _ in range(3)]
        self.nest, self.registers_by_key = rng.choice(_OBSERVATIONS)
        self.zero = rng.choice([0, 0.0, False])
        self.own_limit = rng.choice([3, 4, 100])

    def reset(self, key):
        metrics = {"pair": jnp.zeros(2, int), "first": self.zero}
        info = {"registers": list(self.starts), "age": 0, "truncation": self.zero}
        return State(None, self.nest(self.starts), self.zero, self.zero, metrics, info)

    def step(self, state, action):
        old = state.info["registers"]
        new = [update(x, action[0]) for update, x in zip(self.updates, old, strict=False)]
        new.append(old[0])
        age = state.info["age"] + 1
        falls = action[0] < -0.7
        is_time_up = age >= self.own_limit
        return state.replace(
            obs=self.nest(new),
            reward=0.25 * new[0] + action,
            done=falls | is_time_up,
            metrics={"pair": jnp.array([0.5 * age, new[1]]), "first": new[0]},
            info=state.info | {"registers": new, "age": age, "truncation": is_time_up & ~falls},
        )


class Row(NamedTuple):
    """What one decision gave in one env."""

    next_obs: dict[str, Any]
    reward: float
    terminated: bool
    truncated: bool
    metrics: list[float]


def plain_rows(env, actions, length, repeat):
    """One env's rows, by calling it with no `jit` and no cast."""
    state = env.reset(None)
    for action in jnp.asarray(actions):
        reward = 0.0
        for _ in range(repeat):
            state = env.step(state, action)
            reward += state.reward.item()
            is_over = bool(state.done) or state.info["age"] >= length
            if is_over:
                break
        terminated = bool(state.done) and not state.info["truncation"]
        registers = np.array([float(x) for x in state.info["registers"]])
        obs = {key: registers[which] for key, which in env.registers_by_key.items()}
        metrics = [float(state.metrics["first"]), *state.metrics["pair"].tolist()]
        yield Row(obs, reward, terminated, is_over and not terminated, metrics)
        if is_over:
            state = env.reset(None)


def engine_rows(task, engine, actions):
    """The rows of a batch, as [decision][env]."""
    envs, rng = reset_envs(task, _ENVS, engine)
    for batch in actions:
        result = envs.step(batch)
        assert not result.bad.any()
        obs = envs.observe()
        yield [
            Row(
                {key: part[n].ravel() for key, part in obs.items()},
                result.reward[n],
                result.terminated[n],
                result.truncated[n],
                result.metrics[n].tolist(),
            )
            for n in range(_ENVS)
        ]
        envs.reset(np.flatnonzero(ended(result)), rng)


@pytest.mark.parametrize("seed", _SEEDS)
def test_a_generated_env_gives_the_rows_of_a_plain_loop_on_each_engine(seed):
    rng = random.Random(seed)
    env = Generated(rng)
    length = rng.choice([2, 5, 7])
    repeat = rng.choice([1, 2, 3])
    if rng.random() < 0.5:
        task = JaxTask(env, length, repeat)
    else:
        task = JaxTask(training.wrap(env, length, repeat))
    assert task.spec.metrics == ("first", "pair/0", "pair/1")

    actions = np.random.default_rng(seed).uniform(-1, 1, (_DECISIONS, _ENVS, 1)).astype(np.float32)
    by_env = [plain_rows(env, actions[:, n], length, repeat) for n in range(_ENVS)]
    expected = [list(rows) for rows in zip(*by_env, strict=True)]
    for engine in ("lanes", "xla"):
        rows = list(engine_rows(task, engine, actions))
        jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, 1e-5, 1e-6), rows, expected)
