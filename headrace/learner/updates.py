"""The agent's state on its device, and K gradient steps in one compiled call."""

import threading
from typing import Any, NamedTuple

import jax
import numpy as np

from headrace.core.agent import Agent
from headrace.core.settings import Settings
from headrace.core.specs import RowLayout


class Result(NamedTuple):
    """In buffers of its own, so it outlives the state that the next call donates."""

    params: Any
    metrics: dict[str, Any]


class Updates:
    def __init__(
        self, agent: Agent, layout: RowLayout, settings: Settings, device: Any, key: np.ndarray
    ) -> None:
        def begin(key: jax.Array) -> Any:
            init_key, key = jax.random.split(key)
            return agent.init(init_key), key

        def run(carry: Any, rows: jax.Array, progress: jax.Array) -> tuple[Any, Result]:
            def one(state: Any, inputs: Any) -> tuple[Any, Any]:
                state, _, metrics = agent.update(
                    state, layout.unpack(inputs[0]), inputs[1], progress
                )
                return state, metrics

            keys = jax.random.split(carry[1], len(rows) + 1)
            state, metrics = jax.lax.scan(one, carry[0], (rows, keys[1:]))
            means = {name: values.mean() for name, values in metrics.items()}
            return (state, keys[0]), Result(agent.params(state), means)

        self._agent, self._device = agent, device
        self._lock = threading.Lock()
        once: dict[str, Any] = {"xla_backend_optimization_level": 0}  # it runs once: compile fast
        self._carry = jax.jit(begin, compiler_options=once)(jax.device_put(key, device))
        shape = (settings.updates_per_call, settings.batch_size, layout.width)
        rows = jax.ShapeDtypeStruct(shape, np.float32, sharding=self._carry[1].sharding)
        self._run = jax.jit(run, donate_argnums=0).lower(self._carry, rows, np.float32(0)).compile()

    def start(self, rows: jax.Array, progress: float) -> Result:
        """Queue the updates of a [K, B, width] block on the device, and return at once."""
        with self._lock:
            self._carry, result = self._run(self._carry, rows, np.float32(progress))
        for leaf in jax.tree.leaves(result):
            leaf.copy_to_host_async()
        return result

    def params(self) -> Any:
        with self._lock:
            return jax.tree.map(np.array, self._agent.params(self._carry[0]))

    def snapshot(self) -> dict[str, np.ndarray]:
        with self._lock:
            leaves = jax.tree.leaves_with_path(self._carry)
            return {jax.tree_util.keystr(path): np.array(leaf) for path, leaf in leaves}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        def stored(path: Any, _: Any) -> jax.Array:
            return jax.device_put(arrays[jax.tree_util.keystr(path)].copy(), self._device)

        with self._lock:
            self._carry = jax.tree.map_with_path(stored, self._carry)
