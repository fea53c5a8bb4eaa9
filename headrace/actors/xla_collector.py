"""The collector for an env that is not on lanes."""

import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from headrace.actors.collectors import Chore, Chunk, bad_step, rest
from headrace.core import seeds
from headrace.core.messages import BadStep
from headrace.envs.api import ended
from headrace.envs.engines.xla_envs import blank, on_cpu, plain_arrays, renew
from headrace.envs.tasks.jax_task import Task
from headrace.policies.exploring import Behaviour, draw_noise

_POLL_SECONDS = 0.001


class XlaCollector:
    """`jit(vmap)` in a scan. An ended env is reset at the top of its next step."""

    def __init__(self, task: Task, count: int, behaviour: Behaviour) -> None:
        def restart_ended(episodes: Any, over: jax.Array, key: jax.Array) -> Any:
            return renew(task, episodes, over, jax.random.split(key, count))

        def run(params: Any, carry: Any, draws: Any) -> tuple[Any, Any]:
            def one(carry: Any, drawn: Any) -> tuple[Any, Any]:
                key, noise = drawn
                before = jax.lax.cond(
                    carry[1].any(), restart_ended, lambda old, *_: old, *carry, key
                )
                action, extra_fields = behaviour(params, before.obs, noise)
                after, outcome = jax.vmap(task.step)(before, action)
                suspect = [x[jnp.argmax(outcome.bad)] for x in plain_arrays(before)]
                chunk = Chunk(before.obs, action, extra_fields, outcome, after.obs)
                return (after, ended(outcome)), (chunk, suspect)

            return jax.lax.scan(one, carry, draws)

        self._task, self._count, self._run = task, count, jax.jit(run)
        self.first_bad_step: BadStep | None = None

    def restart(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._carry = blank(self._task, self._count), on_cpu(np.ones(self._count, bool))

    def collect(self, params: Any, steps: int, meanwhile: Chore = rest) -> Chunk:
        keys = seeds.keys(self._rng, steps)
        draws = keys, draw_noise(self._task.spec, self._rng, steps, self._count)
        self._carry, (chunk, suspects) = self._run(on_cpu(params), self._carry, draws)
        while not chunk.action.is_ready():
            meanwhile()
            time.sleep(_POLL_SECONDS)
        chunk = jax.device_get(chunk)
        if self.first_bad_step is None and chunk.outcome.bad.any():
            step, env = np.argwhere(chunk.outcome.bad)[0]
            episode = [np.array(x)[step, ...] for x in suspects]
            self.first_bad_step = bad_step(chunk, (step, env), episode)
        return chunk
