"""Reads and checks the `State` that a Brax or Playground env returns."""

from typing import Any

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict

from headrace.core.errors import BadInput
from headrace.policies import nested
from headrace.policies.spaces import STATE, Obs

EnvState = Any  # a pytree with `obs`, `reward` and `done`; each library has its own class

_MOTION_FIELDS = ("q", "qd", "x", "xd", "qpos", "qvel")


def validate(state: EnvState) -> None:
    """Refuses what `reset` gave, unless it is the state of one env."""
    if not all(hasattr(state, part) for part in ("obs", "reward", "done")):
        raise BadInput(f"env: reset gave a {type(state).__name__}, not a State.")
    for name in ("reward", "done"):
        if jnp.size(getattr(state, name)) != 1:
            shape = jnp.shape(getattr(state, name))
            raise BadInput(f"env: {name} has shape {shape}. Give one env, with no batch axis.")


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


def metrics(state: EnvState) -> dict[str, jax.Array]:
    """The scalars in `state.metrics`, by sorted name. Nested names are joined with a slash."""
    flat = flatten_dict(dict(getattr(state, "metrics", None) or {}), sep="/")
    return {name: flat[name] for name in sorted(flat) if flat[name].size == 1}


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


def cast_like(before: EnvState, after: EnvState) -> EnvState:
    """`after` in the dtypes of `before`. A state whose shapes have changed is refused.

    Envs often return plain numbers from `step` where `reset` gave arrays.
    """
    old_shapes = _shapes(before)
    new_shapes = _shapes(after)
    if old_shapes != new_shapes:
        name = min(name for name, _ in old_shapes.items() ^ new_shapes.items())
        raise BadInput(
            f"env: state{name} is {old_shapes.get(name, 'missing')} after reset and "
            f"{new_shapes.get(name, 'missing')} after step. Give it one shape in both."
        )

    def cast(old: jax.Array, new: jax.typing.ArrayLike) -> jax.Array:
        if getattr(new, "dtype", None) != old.dtype:
            new = jnp.asarray(new, old.dtype)
        return strongly_typed(new)

    return jax.tree.map(cast, before, after)


def _shapes(state: EnvState) -> dict[str, tuple[int, ...]]:
    leaves = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(path): jnp.shape(x) for path, x in leaves}
