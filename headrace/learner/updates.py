"""Holds the agent's state on its devices, and runs a block of gradient steps in one call."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import DTypeLike, NDArray

from headrace.agents.parts.state import named_arrays
from headrace.core.agent import Agent, TrajectoryAgent
from headrace.core.messages import DeviceBatch, Part
from headrace.core.specs import BlockSpec, RowLayout, devices_sharing
from headrace.learner.devices import BATCH_AXIS, DeviceMesh

PyTree = Any  # nested arrays, on the device or in host memory
TrainState = tuple[PyTree, PyTree]  # the agent's state, and the PRNG key

_COMPILE_QUICKLY: dict[str, Any] = {"xla_backend_optimization_level": 0}  # for what runs once


class UpdateResult(NamedTuple):
    """The outputs of one block. They have buffers of their own, which no later call donates."""

    params: PyTree  # what actors need
    metrics: dict[str, PyTree]  # means over the updates that were applied
    priorities: PyTree  # [K, B], or None if replay is uniform
    applied: PyTree  # [K]; False for an update that was skipped
    carry: PyTree  # a `TrainState`, left on the device until a checkpoint needs it


def carry_arrays(carry: TrainState) -> Part:
    """The arrays of the state and the key, under the names that a checkpoint stores."""
    state, key = carry
    return named_arrays(state) | {"key": key}


def _keep_if_finite(new: PyTree, old: PyTree, *also_checked: PyTree) -> tuple[PyTree, jax.Array]:
    """Select `new` if it and `also_checked` are all finite, or else `old`. Also say which."""
    leaves = jax.tree.leaves((new, also_checked))
    floats = [leaf for leaf in leaves if jnp.issubdtype(leaf.dtype, jnp.floating)]
    is_finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in floats]).all()
    return jax.tree.map(lambda a, b: jnp.where(is_finite, a, b), new, old), is_finite


class Updates:
    """Runs the agent's updates, with the state on every device and each batch split among them.

    The numbers are checked once a block, and a block that is not finite changes nothing. Checking
    every update costs about a tenth of the speed, so that starts only after `check_each_update`.

    The prefetch thread calls only `put`. A lock guards the state, which each call donates.
    """

    def __init__(
        self,
        agent: Agent,
        layout: RowLayout,
        block_spec: BlockSpec,
        devices: Sequence[jax.Device],
        key: NDArray[np.uint32],
        repeatable: bool = False,
    ) -> None:
        count = devices_sharing(block_spec.batch_size, len(devices))
        self.devices = list(devices[:count])
        self.idle_devices = len(devices) - count
        self.checks_each_update = False
        self._agent = agent
        self._layout = layout
        self.mesh = DeviceMesh(self.devices, repeatable)
        self._replicated = self.mesh.replicated
        self._inputs = self._abstract_inputs(block_spec)
        self._input_shardings = jax.tree.map(lambda array: array.sharding, self._inputs)
        self._lock = threading.Lock()
        self._carry = self._initial_carry(key)
        self._compile()

    def put(self, device_batch: DeviceBatch) -> DeviceBatch:
        """Start a block on its way to the devices. Its memory must never be written again."""
        return jax.device_put(device_batch, self._input_shardings)

    def start(self, device_batch: DeviceBatch, progress: float) -> UpdateResult:
        """Queue the updates of a block that was `put`, and return at once."""
        with self._lock:
            self._carry, result = self.compiled(self._carry, device_batch, np.float32(progress))
        for leaf in jax.tree.leaves(result._replace(carry=None)):
            leaf.copy_to_host_async()
        return result

    def check_each_update(self) -> None:
        """Compile again, so that from now on only the updates that are not finite are skipped."""
        if not self.checks_each_update:
            self.checks_each_update = True
            self._compile()

    def current(self) -> UpdateResult:
        """A copy of the present state in host memory, as the result of no updates."""
        with self._lock:
            state, key = jax.tree.map(np.array, self._carry)
        return UpdateResult(self._agent.params(state), {}, None, None, (state, key))

    def snapshot(self) -> Part:
        """A copy of the present state's arrays, by name."""
        return carry_arrays(self.current().carry)

    def restore(self, arrays: Part) -> None:
        """Replace the state's arrays by name. Those that `arrays` lacks stay as they are."""
        leaves = [arrays.get(name, old).copy() for name, old in self.snapshot().items()]
        with self._lock:
            carry = jax.tree.unflatten(jax.tree.structure(self._carry), leaves)
            self._carry = jax.device_put(carry, self._replicated)

    def _abstract_inputs(self, spec: BlockSpec) -> DeviceBatch:
        """The shapes, types and shardings of a block."""

        def array(shape: tuple[int, ...], dtype: DTypeLike) -> jax.ShapeDtypeStruct:
            can_split = shape[1] % len(self.devices) == 0
            sharding = self.mesh.sharding(None, BATCH_AXIS) if can_split else self._replicated
            return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)

        batches = (spec.block_updates, spec.batch_size)
        return DeviceBatch(
            rows=array((*spec.row_axes, self._layout.width), np.float32),
            weights=array(batches, np.float32) if spec.has_weights else None,
            order=array(batches, np.int32) if spec.has_order else None,
        )

    def _initial_carry(self, key: NDArray[np.uint32]) -> TrainState:
        def begin(key: jax.Array) -> TrainState:
            init_key, next_key = jax.random.split(key)
            return self._agent.init(init_key), next_key

        jitted = jax.jit(begin, out_shardings=self._replicated, compiler_options=_COMPILE_QUICKLY)
        with jax.enable_x64(False):  # an env in this process may have turned it on
            return jitted(jax.device_put(key, self._replicated))

    def _compile(self) -> None:
        self.compiled = self.mesh.compile(
            self._block,
            (self._carry, self._inputs, np.float32(0), self.checks_each_update),
            donate_argnums=0,
            static_argnums=3,
            out_shardings=self._replicated,
        )

    def _block(
        self,
        carry: TrainState,
        device_batch: DeviceBatch,
        progress: jax.Array,
        checks_each_update: bool,
    ) -> tuple[TrainState, UpdateResult]:
        """The function that is compiled: a scan of the agent's update over a block's batches."""
        old_state, key = carry
        state = old_state
        if device_batch.order is None:
            batches = device_batch.rows
            read_batch = self._layout.unpack
        else:
            state, steps = self._prepare(state, device_batch.rows, checks_each_update)
            batches = device_batch.order

            def read_batch(rows: Any) -> dict[str, Any]:
                return {name: column[rows] for name, column in steps.items()}

        def update(state: PyTree, inputs: PyTree) -> tuple[PyTree, PyTree]:
            rows, weights, key = inputs
            batch = read_batch(rows)
            if weights is not None:
                batch["weight"] = weights
            batch = jax.lax.with_sharding_constraint(batch, self.mesh.sharding(BATCH_AXIS))
            new_state, priorities, metrics = self._agent.update(state, batch, key, progress)
            applied: jax.Array | bool = True
            if checks_each_update:
                new_state, applied = _keep_if_finite(new_state, state, metrics)
            if weights is None:
                return new_state, (None, metrics, applied)
            return new_state, (jnp.where(applied, priorities, 1), metrics, applied)

        keys = jax.random.split(key, len(batches) + 1)
        inputs = (batches, device_batch.weights, keys[1:])
        state, (priorities, metrics, applied) = jax.lax.scan(update, state, inputs)
        if not checks_each_update:
            state, is_finite = _keep_if_finite(state, old_state, metrics)
            applied &= is_finite
        count = applied.sum()
        means = {name: jnp.where(applied, x, 0).sum() / count for name, x in metrics.items()}
        new_carry = (state, keys[0])
        params = self._agent.params(state)
        return new_carry, UpdateResult(params, means, priorities, applied, new_carry)

    def _prepare(
        self, state: PyTree, rows: jax.Array, checks_each_update: bool
    ) -> tuple[PyTree, dict[str, jax.Array]]:
        """Have the agent turn [T, N] trajectories into the T x N steps that batches index."""
        agent = cast(TrajectoryAgent, self._agent)
        new_state, steps = agent.prepare(state, self._layout.unpack(rows))
        if checks_each_update:
            new_state, _ = _keep_if_finite(new_state, state)
        return new_state, jax.lax.with_sharding_constraint(steps, self._replicated)
