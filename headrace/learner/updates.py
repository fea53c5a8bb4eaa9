"""The agent's state on its devices, and a block's gradient steps in one compiled call."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from headrace.agents.parts.state import named_arrays
from headrace.config.settings import Settings
from headrace.core.agent import Agent, TrajectoryAgent
from headrace.core.messages import DeviceBatch
from headrace.core.specs import RowLayout


class Result(NamedTuple):
    """In buffers of its own, so it outlives the state that the next call donates."""

    params: Any
    metrics: dict[str, Any]  # means over the updates that were made
    priorities: Any  # [K, B], if replay uses them
    made: Any  # [K]; False for an update that was skipped
    carry: Any  # the state and the key, left on the device until they are to be saved


def named(carry: Any) -> dict[str, Any]:
    return named_arrays(carry[0]) | {"key": carry[1]}


def _if_finite(new: Any, old: Any, *evidence: Any) -> tuple[Any, jax.Array]:
    """`new` if all its numbers and those of the evidence are finite, else `old`; and which."""
    leaves = [x for x in jax.tree.leaves((new, evidence)) if jnp.issubdtype(x.dtype, jnp.floating)]
    finite = jnp.stack([jnp.isfinite(x).all() for x in leaves]).all()
    return jax.tree.map(lambda a, b: jnp.where(finite, a, b), new, old), finite


class Updates:
    """Every device holds the whole state, and takes an equal part of each batch.

    Numbers are checked once a block, and a block that is not finite changes nothing. Checking each
    update costs about a tenth of the speed, so that is done only after `be_careful`.
    """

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
        self._places = jax.tree.map(lambda shape: shape.sharding, self._feed_shapes())
        self.is_careful = False
        self._compile()

    def _compile(self) -> None:
        run = jax.jit(self._block, donate_argnums=0, static_argnums=3, out_shardings=self._whole)
        arguments = self._carry, self._feed_shapes(), np.float32(0), self.is_careful
        self._run = run.lower(*arguments).compile()

    def be_careful(self) -> None:
        """From now on, skip single updates."""
        if not self.is_careful:
            self.is_careful = True
            self._compile()

    def _split(self, *axes: str | None) -> NamedSharding:
        return NamedSharding(self._mesh, PartitionSpec(*axes))

    def _feed_shapes(self) -> DeviceBatch:
        s, width = self._settings, self._layout.width
        batches = jax.ShapeDtypeStruct(
            (s.block_updates, s.batch_size), np.float32, sharding=self._split(None, "batch")
        )
        if self._agent.reads == "transitions":
            rows = batches.update(shape=(*batches.shape, width))
            return DeviceBatch(rows, batches if s.prioritised else None)
        envs = s.block_rows // s.chunk_steps
        place = self._whole if envs % len(self.devices) else batches.sharding
        rows = batches.update(shape=(s.chunk_steps, envs, width), sharding=place)
        return DeviceBatch(rows, order=batches.update(dtype=np.int32))

    def _block(
        self, carry: Any, device_batch: DeviceBatch, progress: Any, careful: bool
    ) -> tuple[Any, Result]:
        agent, (state, key) = self._agent, carry
        if device_batch.order is not None:
            measured, prepared = cast(TrajectoryAgent, agent).prepare(
                state, self._layout.unpack(device_batch.rows)
            )
            state = _if_finite(measured, state)[0] if careful else measured
            prepared = jax.lax.with_sharding_constraint(prepared, self._whole)

        def one(state: Any, inputs: Any) -> tuple[Any, Any]:
            picked, weights, key = inputs
            if device_batch.order is None:
                batch = self._layout.unpack(picked)
            else:
                batch = {name: column[picked] for name, column in prepared.items()}
            batch |= {} if weights is None else {"weight": weights}
            batch = jax.lax.with_sharding_constraint(batch, self._split("batch"))
            updated, priorities, metrics = agent.update(state, batch, key, progress)
            state, made = _if_finite(updated, state, metrics) if careful else (updated, True)
            priorities = None if weights is None else jnp.where(made, priorities, 1)
            return state, (priorities, metrics, made)

        picks = device_batch.rows if device_batch.order is None else device_batch.order
        keys = jax.random.split(key, len(picks) + 1)
        inputs = picks, device_batch.weights, keys[1:]
        state, (priorities, metrics, made) = jax.lax.scan(one, state, inputs)
        if not careful:
            state, is_finite = _if_finite(state, carry[0], metrics)
            made &= is_finite
        means = {name: jnp.where(made, x, 0).sum() / made.sum() for name, x in metrics.items()}
        carry = state, keys[0]
        return carry, Result(agent.params(state), means, priorities, made, carry)

    def put(self, device_batch: DeviceBatch) -> DeviceBatch:
        """Start a block on its way to the devices. Its memory must never be written again."""
        return jax.device_put(device_batch, self._places)

    def start(self, device_batch: DeviceBatch, progress: float) -> Result:
        """Queue the updates of a block that was `put`, and return at once."""
        with self._lock:
            self._carry, result = self._run(self._carry, device_batch, np.float32(progress))
        for leaf in jax.tree.leaves(result._replace(carry=None)):
            leaf.copy_to_host_async()
        return result

    def current(self) -> Result:
        """The state as it stands, on the host."""
        with self._lock:
            carry = jax.tree.map(np.array, self._carry)
        return Result(self._agent.params(carry[0]), {}, None, None, carry)

    def snapshot(self) -> dict[str, np.ndarray]:
        return named(self.current().carry)

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        """What `arrays` lacks stays as it is."""
        leaves = [arrays.get(name, old).copy() for name, old in self.snapshot().items()]
        with self._lock:
            carry = jax.tree.unflatten(jax.tree.structure(self._carry), leaves)
            self._carry = jax.device_put(carry, self._whole)
