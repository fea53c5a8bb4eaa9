"""Reads the `State` that a Brax or Playground env returns."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from headrace.policies import nested
from headrace.policies.spaces import STATE, Obs

EnvState = Any  # a pytree with `obs`, `reward` and `done`; each library has its own class

MOST_METRIC_ELEMENTS = 32  # a longer array is not logged
_MOTION_FIELDS = ("q", "qd", "x", "xd", "qpos", "qvel")


def raw_obs(state: EnvState) -> dict[str, Any]:
    """The observation's arrays by key, in the env's own dtypes."""
    return dict(nested.named_arrays(state.obs))


def has_plain_obs(state: EnvState) -> bool:
    """Whether the observation is one array, with no key of its own."""
    return not nested.has_named_parts(state.obs) and list(raw_obs(state)) == [STATE]


def observe(state: EnvState) -> Obs:
    """The observation by sorted key, in float32."""
    parts = raw_obs(state)
    return {key: jnp.asarray(parts[key], jnp.float32) for key in sorted(parts)}


def metric_shapes(state: EnvState) -> dict[str, tuple[int, ...]]:
    """The shape of each array in `state.metrics`, by sorted path. The state may be abstract."""
    arrays = dict(nested.named_arrays(getattr(state, "metrics", None)))
    return {name: nested.array_shape(arrays[name]) or () for name in sorted(arrays)}


def metric_names(state: EnvState) -> tuple[str, ...]:
    """The name of each number in `metrics`. An element's is its array's, and then its index."""
    names = []
    for name, shape in metric_shapes(state).items():
        if math.prod(shape) == 1:
            names.append(name)
        elif math.prod(shape) <= MOST_METRIC_ELEMENTS:
            names += ["/".join([name, *map(str, index)]) for index in np.ndindex(shape)]
    return tuple(names)


def metrics(state: EnvState) -> jax.Array:
    """The numbers to log, as one vector."""
    arrays = dict(nested.named_arrays(getattr(state, "metrics", None)))
    numbers = []
    for name in sorted(arrays):
        array = jnp.asarray(arrays[name])
        if array.size == 1:
            numbers.append(array.reshape(()))
        elif array.size <= MOST_METRIC_ELEMENTS:
            numbers += list(array.ravel())
    return jnp.array(numbers, jnp.float32)


def own_truncation(state: EnvState) -> jax.Array | None:
    """Brax's flag that `done` stands for a time limit. None if the env keeps no such flag."""
    info = getattr(state, "info", None)
    flag = info.get("truncation") if isinstance(info, Mapping) else None
    if getattr(flag, "size", None) != 1:
        return None
    return jnp.reshape(jnp.asarray(flag) != 0, ())


def physics(state: EnvState) -> Any:
    """Brax's `pipeline_state` or Playground's `data`. None if the state has neither."""
    return getattr(state, "pipeline_state", getattr(state, "data", None))


def motion(state: EnvState) -> list[jax.Array]:
    """The positions and velocities, from which the rest of the physics follows."""
    data = physics(state)
    fields = [getattr(data, name) for name in _MOTION_FIELDS if hasattr(data, name)]
    return [x for x in jax.tree.leaves(fields) if jnp.issubdtype(x.dtype, jnp.floating)]


def strongly_typed(value: jax.typing.ArrayLike) -> jax.Array:
    """The value as an array without JAX's weak type, which a loop's carry must not have."""
    array = jnp.asarray(value)
    return array.astype(array.dtype) if getattr(array, "weak_type", False) else array
