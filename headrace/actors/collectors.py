"""Runs a policy in many envs. A collector hides the envs' state and what steps them."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from headrace.core import seeds
from headrace.core.messages import BadStep
from headrace.core.specs import Obs
from headrace.envs.outcome import Envs, Outcome, ended
from headrace.envs.task import Task
from headrace.envs.xla_envs import blank, on_cpu, plain_arrays, renew

Behaviour = Callable[[Any, Obs, Any], tuple[Any, dict[str, Any]]]  # params, obs, key


class Chunk(NamedTuple):
    """Every array is [T, N, ...]."""

    obs: Obs
    action: Any
    extras: dict[str, Any]
    outcome: Outcome
    next_obs: Obs  # the true one, before any reset


def _bad_step(chunk: Chunk, place: Any, episode: list[Any]) -> BadStep:
    step = jax.tree.map(lambda x: np.array(x[place]), chunk)
    return BadStep(step.obs, episode, step.action, step.outcome.reward, step.next_obs)


class Collector(Protocol):
    first_bad_step: BadStep | None

    def restart(self, rng: np.random.Generator) -> None:
        """Begin a new episode in every env, and draw from `rng` from now on."""

    def collect(self, params: Any, steps: int) -> Chunk: ...


class SteppingCollector:
    """A Python loop round lanes or host envs, with the policy compiled by XLA."""

    def __init__(self, envs: Envs, count: int, behaviour: Behaviour) -> None:
        self._envs, self._count, self._behave = envs, count, jax.jit(behaviour)
        self.first_bad_step: BadStep | None = None

    def restart(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._envs.reset(np.arange(self._count), rng)

    def collect(self, params: Any, steps: int) -> Chunk:
        envs, params, taken = self._envs, on_cpu(params), []
        obs = envs.observe()
        for key in seeds.keys(self._rng, steps):
            action, extras = jax.tree.map(np.asarray, self._behave(params, obs, key))
            outcome = envs.step(action)
            taken.append(Chunk(obs, action, extras, outcome, obs := envs.observe()))
            if self.first_bad_step is None and outcome.bad.any():
                env = int(outcome.bad.argmax())
                self.first_bad_step = _bad_step(taken[-1], env, envs.before_step(env))
            if (over := np.flatnonzero(ended(outcome))).size:
                envs.reset(over, self._rng)
                obs = envs.observe()
        return jax.tree.map(lambda *arrays: np.stack(arrays), *taken)


class XlaCollector:
    """`jit(vmap)` in a scan. An ended env is reset at the top of its next step."""

    def __init__(self, task: Task, count: int, behaviour: Behaviour) -> None:
        def restart_ended(episodes: Any, over: jax.Array, key: jax.Array) -> Any:
            return renew(task, episodes, over, jax.random.split(key, count))

        def run(params: Any, carry: Any, keys: jax.Array) -> tuple[Any, Any]:
            def one(carry: Any, keys: jax.Array) -> tuple[Any, Any]:
                before = jax.lax.cond(
                    carry[1].any(), restart_ended, lambda old, *_: old, *carry, keys[0]
                )
                action, extras = behaviour(params, before.obs, keys[1])
                after, outcome = jax.vmap(task.step)(before, action)
                suspect = [x[jnp.argmax(outcome.bad)] for x in plain_arrays(before)]
                chunk = Chunk(before.obs, action, extras, outcome, after.obs)
                return (after, ended(outcome)), (chunk, suspect)

            return jax.lax.scan(one, carry, keys)

        self._task, self._count, self._run = task, count, jax.jit(run)
        self.first_bad_step: BadStep | None = None

    def restart(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._carry = blank(self._task, self._count), on_cpu(np.ones(self._count, bool))

    def collect(self, params: Any, steps: int) -> Chunk:
        keys = seeds.keys(self._rng, steps, 2)
        self._carry, (chunk, suspects) = self._run(on_cpu(params), self._carry, keys)
        chunk = jax.device_get(chunk)
        if self.first_bad_step is None and chunk.outcome.bad.any():
            step, env = np.argwhere(chunk.outcome.bad)[0]
            episode = [np.array(x)[step, ...] for x in suspects]
            self.first_bad_step = _bad_step(chunk, (step, env), episode)
        return chunk
