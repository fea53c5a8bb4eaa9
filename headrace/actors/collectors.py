"""Runs a policy in many envs. A collector hides the envs' state and what steps them."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from headrace.core import seeds
from headrace.core.specs import EnvSpec, Obs
from headrace.envs.lane_envs import LaneEnvs
from headrace.envs.task import Outcome, Task, ended
from headrace.lanes.cache import Build

Behaviour = Callable[[Any, Obs, Any], tuple[Any, dict[str, Any]]]  # params, obs, key


class Chunk(NamedTuple):
    """Every array is [T, N, ...]."""

    obs: Obs
    action: Any
    extras: dict[str, Any]
    outcome: Outcome
    next_obs: Obs  # the true one, before any reset


class Collector(Protocol):
    def restart(self, rng: np.random.Generator) -> None:
        """Begin a new episode in every env, and draw from `rng` from now on."""

    def collect(self, params: Any, steps: int) -> Chunk: ...


def _on_cpu(tree: Any) -> Any:
    """Commits a computation to the CPU even where the learner shares the process."""
    return jax.device_put(tree, jax.devices("cpu")[0])


class LaneCollector:
    def __init__(self, build: Build, spec: EnvSpec, count: int, behaviour: Behaviour) -> None:
        self._envs, self._count = LaneEnvs(build, spec, count), count
        self._behave = jax.jit(behaviour)

    def restart(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._envs.reset(np.arange(self._count), rng)

    def collect(self, params: Any, steps: int) -> Chunk:
        envs, params, taken = self._envs, _on_cpu(params), []
        obs = envs.observe()
        for key in seeds.keys(self._rng, steps):
            action, extras = jax.tree.map(np.asarray, self._behave(params, obs, key))
            outcome = envs.step(action)
            taken.append(Chunk(obs, action, extras, outcome, obs := envs.observe()))
            if (over := np.flatnonzero(ended(outcome))).size:
                envs.reset(over, self._rng)
                obs = envs.observe()
        return jax.tree.map(lambda *arrays: np.stack(arrays), *taken)


class XlaCollector:
    """`jit(vmap)` in a scan. An ended env is reset at the top of its next step."""

    def __init__(self, task: Task, count: int, behaviour: Behaviour) -> None:
        def renew(episodes: Any, over: jax.Array, key: jax.Array) -> Any:
            fresh = jax.vmap(task.reset)(jax.random.split(key, count))
            keep = jax.vmap(
                lambda flag, *both: jax.tree.map(lambda a, b: jnp.where(flag, a, b), *both)
            )
            return keep(over, fresh, episodes)

        def run(params: Any, carry: Any, keys: jax.Array) -> tuple[Any, Chunk]:
            def one(carry: Any, keys: jax.Array) -> tuple[Any, Chunk]:
                before = jax.lax.cond(carry[1].any(), renew, lambda old, *_: old, *carry, keys[0])
                action, extras = behaviour(params, before.obs, keys[1])
                after, outcome = jax.vmap(task.step)(before, action)
                return (after, ended(outcome)), Chunk(
                    before.obs, action, extras, outcome, after.obs
                )

            return jax.lax.scan(one, carry, keys)

        self._shapes, self._count, self._run = task.reset_program.result, count, jax.jit(run)

    def restart(self, rng: np.random.Generator) -> None:
        def blank(leaf: Any) -> Any:
            zeros = np.zeros if isinstance(leaf.dtype, np.dtype) else jnp.zeros  # typed PRNG keys
            return zeros((self._count, *leaf.shape), leaf.dtype)

        self._rng = rng
        self._carry = _on_cpu((jax.tree.map(blank, self._shapes), np.ones(self._count, bool)))

    def collect(self, params: Any, steps: int) -> Chunk:
        self._carry, chunk = self._run(
            _on_cpu(params), self._carry, seeds.keys(self._rng, steps, 2)
        )
        return jax.device_get(chunk)
