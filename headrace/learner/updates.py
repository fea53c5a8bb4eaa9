"""The agent's state on its devices, and a block's gradient steps in one compiled call."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from headrace.agents.state import named_arrays
from headrace.core.agent import Agent, TrajectoryAgent
from headrace.core.messages import Feed
from headrace.core.settings import Settings
from headrace.core.specs import RowLayout


class Result(NamedTuple):
    """In buffers of its own, so it outlives the state that the next call donates."""

    params: Any
    metrics: dict[str, Any]
    priorities: Any  # [K, B], if replay uses them
    networks: Any  # left on the device until they are to be saved


class Updates:
    """Every device holds the whole state, and takes an equal part of each batch."""

    def __init__(
        self,
        agent: Agent,
        layout: RowLayout,
        settings: Settings,
        devices: Sequence[Any],
        key: np.ndarray,
    ) -> None:
        self._agent, self._layout, self._settings = agent, layout, settings
        count = max(n for n in range(1, len(devices) + 1) if settings.batch_size % n == 0)
        self.devices = list(devices[:count])
        self._mesh = Mesh(np.array(self.devices), ["batch"])
        self._whole = self._split()
        self._lock = threading.Lock()

        def begin(key: jax.Array) -> Any:
            init_key, key = jax.random.split(key)
            return agent.init(init_key), key

        once: dict[str, Any] = {"xla_backend_optimization_level": 0}  # it runs once: compile fast
        self._carry = jax.jit(begin, out_shardings=self._whole, compiler_options=once)(
            jax.device_put(key, self._whole)
        )
        feed = self._feed_shapes()
        self._places = jax.tree.map(lambda shape: shape.sharding, feed)
        run = jax.jit(self._block, donate_argnums=0, out_shardings=self._whole)
        self._run = run.lower(self._carry, feed, np.float32(0)).compile()

    def _split(self, *axes: str | None) -> NamedSharding:
        return NamedSharding(self._mesh, PartitionSpec(*axes))

    def _feed_shapes(self) -> Feed:
        s, width = self._settings, self._layout.width
        batches = jax.ShapeDtypeStruct(
            (s.block_updates, s.batch_size), np.float32, sharding=self._split(None, "batch")
        )
        if self._agent.reads == "transitions":
            rows = batches.update(shape=(*batches.shape, width))
            return Feed(rows, batches if s.prioritised else None)
        envs = s.block_rows // s.chunk_steps
        place = self._whole if envs % len(self.devices) else batches.sharding
        rows = batches.update(shape=(s.chunk_steps, envs, width), sharding=place)
        return Feed(rows, order=batches.update(dtype=np.int32))

    def _block(self, carry: Any, feed: Feed, progress: jax.Array) -> tuple[Any, Result]:
        agent, (state, key) = self._agent, carry
        if feed.order is not None:
            state, prepared = cast(TrajectoryAgent, agent).prepare(
                state, self._layout.unpack(feed.rows)
            )
            prepared = jax.lax.with_sharding_constraint(prepared, self._whole)

        def one(state: Any, inputs: Any) -> tuple[Any, Any]:
            picked, weights, key = inputs
            if feed.order is None:
                batch = self._layout.unpack(picked)
            else:
                batch = {name: column[picked] for name, column in prepared.items()}
            batch |= {} if weights is None else {"weight": weights}
            batch = jax.lax.with_sharding_constraint(batch, self._split("batch"))
            state, priorities, metrics = agent.update(state, batch, key, progress)
            return state, (None if weights is None else priorities, metrics)

        picks = feed.rows if feed.order is None else feed.order
        keys = jax.random.split(key, len(picks) + 1)
        state, (priorities, metrics) = jax.lax.scan(one, state, (picks, feed.weights, keys[1:]))
        means = {name: values.mean() for name, values in metrics.items()}
        return (state, keys[0]), Result(
            agent.params(state), means, priorities, agent.networks(state)
        )

    def put(self, feed: Feed) -> Feed:
        """Start a block on its way to the devices. Its memory must never be written again."""
        return jax.device_put(feed, self._places)

    def start(self, feed: Feed, progress: float) -> Result:
        """Queue the updates of a block that was `put`, and return at once."""
        with self._lock:
            self._carry, result = self._run(self._carry, feed, np.float32(progress))
        for leaf in jax.tree.leaves(result._replace(networks=None)):
            leaf.copy_to_host_async()
        return result

    def current(self) -> Result:
        """The state as it stands, on the host."""
        with self._lock:
            state = jax.tree.map(np.array, self._carry[0])
        return Result(self._agent.params(state), {}, None, self._agent.networks(state))

    def snapshot(self) -> dict[str, np.ndarray]:
        with self._lock:
            arrays = named_arrays(self._carry[0]) | {"key": self._carry[1]}
            return {name: np.array(array) for name, array in arrays.items()}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        """What `arrays` lacks stays as it is."""
        leaves = [arrays.get(name, old).copy() for name, old in self.snapshot().items()]
        with self._lock:
            carry = jax.tree.unflatten(jax.tree.structure(self._carry), leaves)
            self._carry = jax.device_put(carry, self._whole)
