"""A batch of envs stepped by `jit(vmap)`, and the pieces that the XLA collector shares with it."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from headrace.core import seeds
from headrace.envs.api import Array, StepResult
from headrace.envs.tasks.jax_task import Episode, JaxTask
from headrace.policies.curriculum import Stage
from headrace.policies.spaces import Obs


def on_cpu[Tree](tree: Tree) -> Tree:
    """Commits arrays to the CPU, so that envs step there even if a learner shares the process."""
    return jax.device_put(tree, jax.devices("cpu")[0])


def zero_episodes(task: JaxTask, count: int) -> Episode:
    """A batch of episodes of zeros, which have yet to be reset."""

    def zeros(leaf: jax.ShapeDtypeStruct) -> Array:
        make = jnp.zeros if _is_prng_key(leaf) else np.zeros
        return make((count, *leaf.shape), leaf.dtype)

    return on_cpu(jax.tree.map(zeros, task.reset.result))


def plain_arrays(episodes: Episode) -> list[jax.Array]:
    """The episodes' arrays, with typed PRNG keys as the words that lanes hold."""
    return [jax.random.key_data(x) if _is_prng_key(x) else x for x in jax.tree.leaves(episodes)]


def _is_prng_key(array: jax.Array | jax.ShapeDtypeStruct) -> bool:
    return not isinstance(array.dtype, np.dtype)


def initial_stage(task: JaxTask) -> Stage | None:
    curriculum = task.spec.curriculum
    return curriculum.initial_stage if curriculum else None


def reset_where(
    task: JaxTask,
    episodes: Episode,
    ended: jax.Array,
    keys: jax.Array,
    stage: Array | None,
    keep_info: Array,
) -> Episode:
    """Resets the episodes that have `ended`, each with its own key, and keeps the others.

    `keep_info` is one flag, as in `Envs.reset`.
    """
    stage_input = None if stage is None else stage.astype(np.float32)

    def reset_if_ended(episode: Episode, has_ended: jax.Array, key: jax.Array) -> Episode:
        old_arrays, structure = jax.tree.flatten(episode)
        arrays = jax.tree.leaves(task.reset(key, stage_input))
        for index in task.spec.kept_arrays:
            arrays[index] = jnp.where(keep_info, old_arrays[index], arrays[index])
        start = jax.tree.unflatten(structure, arrays)
        return jax.tree.map(partial(jnp.where, has_ended), start, episode)

    return jax.vmap(reset_if_ended)(episodes, ended, keys)


class XlaEnvs:
    """Implements `Envs` with one XLA call for each reset and each step."""

    def __init__(self, task: JaxTask, count: int) -> None:
        self._count = count
        self._episodes = zero_episodes(task, count)
        self._previous = self._episodes
        self._stage = initial_stage(task)
        self._reset = jax.jit(partial(reset_where, task))
        self._step = jax.jit(jax.vmap(task.step))

    def observe(self) -> Obs:
        return jax.tree.map(np.array, self._episodes.obs)

    def set_curriculum(self, stage: Stage) -> None:
        self._stage = stage

    def reset(
        self, which: NDArray[np.intp], rng: np.random.Generator, keep_info: bool = False
    ) -> None:
        self.reset_with_keys(which, seeds.keys(rng, len(which)), keep_info)

    def reset_with_keys(
        self, which: NDArray[np.intp], keys: NDArray[np.uint32], keep_info: bool = False
    ) -> None:
        """Starts an episode in each env of `which`, from its own PRNG key."""
        ended = np.zeros(self._count, bool)
        ended[which] = True
        all_keys = np.zeros((self._count, 2), np.uint32)
        all_keys[which] = keys
        self._episodes = self._reset(self._episodes, ended, all_keys, self._stage, keep_info)

    def step(self, actions: NDArray[np.float32]) -> StepResult:
        self._previous = self._episodes
        self._episodes, result = self._step(self._episodes, actions)
        return jax.device_get(result)

    def state_arrays(self) -> list[NDArray[Any]]:
        return [np.array(x) for x in plain_arrays(self._episodes)]

    def before_step(self, env: int) -> list[NDArray[Any]]:
        return [np.array(x)[env, ...] for x in plain_arrays(self._previous)]

    def close(self) -> None:
        pass
