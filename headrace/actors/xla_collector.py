"""The collector for a JAX env that is not on lanes."""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from headrace.actors.collectors import Chunk, bad_step, do_nothing
from headrace.core import seeds
from headrace.core.messages import BadStep
from headrace.envs.api import ended
from headrace.envs.engines.xla_envs import (
    initial_stage,
    on_cpu,
    plain_arrays,
    reset_where,
    zero_episodes,
)
from headrace.envs.tasks.jax_task import Episode, JaxTask
from headrace.policies.curriculum import Stage
from headrace.policies.exploring import Behaviour, draw_noise, reset_carry
from headrace.policies.graph import Arrays
from headrace.policies.spaces import Array

_POLL_SECONDS = 0.001


class _ScanState(NamedTuple):
    """What passes from step to step. Every array but the last is [N, ...]."""

    episodes: Episode
    episode_ended: Array  # these envs are reset at the start of the next step
    carry: Array
    has_stepped: Array  # one flag. Until it is set, the episodes have no `info` to keep


class _ScanOutput(NamedTuple):
    chunk: Chunk
    bad_episode: list[Array]  # the state, before the step, of the first env whose step was bad


class XlaCollector:
    """Collects a chunk in one XLA call: a scan over `vmap` of the env's step."""

    def __init__(self, task: JaxTask, count: int, behaviour: Behaviour) -> None:
        self._task = task
        self._count = count
        self._behaviour = behaviour
        self._stage = initial_stage(task)
        self._compiled_scan = jax.jit(partial(_scan, task, self._behaviour))
        self.first_bad_step: BadStep | None = None

    def restart(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._state = _ScanState(
            episodes=zero_episodes(self._task, self._count),
            episode_ended=on_cpu(np.ones(self._count, bool)),
            carry=on_cpu(self._behaviour.initial_carry(self._count)),
            has_stepped=on_cpu(np.array(False)),
        )

    def set_curriculum(self, stage: Stage) -> None:
        self._stage = stage

    def collect(self, arrays: Arrays, steps: int, poll: Callable[[], None] = do_nothing) -> Chunk:
        keys = seeds.keys(self._rng, steps)
        noise = draw_noise(self._task.spec, self._rng, steps, self._count)
        self._state, output = self._compiled_scan(
            on_cpu(arrays), self._state, keys, noise, self._stage
        )
        while not output.chunk.action.is_ready():
            poll()
            time.sleep(_POLL_SECONDS)
        chunk = jax.device_get(output.chunk)
        if self.first_bad_step is None and chunk.result.bad.any():
            step, env = np.argwhere(chunk.result.bad)[0].tolist()
            episode = [np.array(x)[step, ...] for x in output.bad_episode]
            self.first_bad_step = bad_step(chunk, (step, env), episode)
        return chunk


def _scan(
    task: JaxTask,
    behaviour: Behaviour,
    arrays: Arrays,
    state: _ScanState,
    keys: Array,
    noise: Array,
    stage: Array | None,
) -> tuple[_ScanState, _ScanOutput]:
    """Takes a step for each of the T rows of `keys` and `noise`."""
    count = len(state.episode_ended)

    def reset_episodes(state: _ScanState, key: Array) -> Episode:
        env_keys = jax.random.split(key, count)
        return reset_where(
            task, state.episodes, state.episode_ended, env_keys, stage, state.has_stepped
        )

    def keep_episodes(state: _ScanState, key: Array) -> Episode:
        return state.episodes

    def step(state: _ScanState, drawn: tuple[Array, Array]) -> tuple[_ScanState, _ScanOutput]:
        key, step_noise = drawn
        before = jax.lax.cond(state.episode_ended.any(), reset_episodes, keep_episodes, state, key)
        carry = reset_carry(state.carry, state.episode_ended)
        decision = behaviour.step(arrays, before.obs, step_noise, carry)
        after, result = jax.vmap(task.step)(before, decision.action)
        bad_episode = [x[jnp.argmax(result.bad)] for x in plain_arrays(before)]
        chunk = Chunk(before.obs, decision.action, decision.extra_fields, result, after.obs)
        next_state = _ScanState(after, ended(result), decision.carry, jnp.array(True))
        return next_state, _ScanOutput(chunk, bad_episode)

    return jax.lax.scan(step, state, (keys, noise))
