"""Many envs stepped by `jit(vmap)`."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from headrace.core import seeds
from headrace.core.specs import Obs
from headrace.envs.api import StepResult
from headrace.envs.tasks.jax_task import Episode, Task


def on_cpu(tree: Any) -> Any:
    """Commits a computation to the CPU even where the learner shares the process."""
    return jax.device_put(tree, jax.devices("cpu")[0])


def blank(task: Task, count: int) -> Episode:
    """Episodes that have yet to be reset."""

    def zeros(leaf: Any) -> Any:
        make = np.zeros if isinstance(leaf.dtype, np.dtype) else jnp.zeros  # typed PRNG keys
        return make((count, *leaf.shape), leaf.dtype)

    return on_cpu(jax.tree.map(zeros, task.reset.result))


def plain_arrays(episodes: Episode) -> list[jax.Array]:
    """With PRNG keys as their words, as lanes hold them."""
    leaves = jax.tree.leaves(episodes)
    return [x if isinstance(x.dtype, np.dtype) else jax.random.key_data(x) for x in leaves]


def renew(task: Task, episodes: Episode, over: jax.Array, keys: jax.Array) -> Episode:
    def one(old: Episode, is_over: jax.Array, key: jax.Array) -> Episode:
        return jax.tree.map(partial(jnp.where, is_over), task.reset(key), old)

    return jax.vmap(one)(episodes, over, keys)


class XlaEnvs:
    def __init__(self, task: Task, count: int) -> None:
        self._count, self._episodes = count, blank(task, count)
        self._renew, self._step = jax.jit(partial(renew, task)), jax.jit(jax.vmap(task.step))

    def observe(self) -> Obs:
        return jax.tree.map(np.array, self._episodes.obs)

    def reset(self, which: NDArray[np.intp], rng: np.random.Generator) -> None:
        over, keys = np.zeros(self._count, bool), np.zeros((self._count, 2), np.uint32)
        over[which], keys[which] = True, seeds.keys(rng, len(which))
        self._episodes = self._renew(self._episodes, over, keys)

    def step(self, actions: NDArray[np.float32]) -> StepResult:
        self._before = self._episodes
        self._episodes, outcome = self._step(self._episodes, actions)
        return jax.device_get(outcome)

    def before_step(self, env: int) -> list[Any]:
        return [np.array(x)[env, ...] for x in plain_arrays(self._before)]
