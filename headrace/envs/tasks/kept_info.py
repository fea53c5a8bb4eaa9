"""`keep_info`: the arrays of `info` that pass from an env's episode to its next.

The traced step keeps them usable, so an engine only has to leave them alone when it resets.
"""

from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp

from headrace.core.errors import BadInput
from headrace.envs.api import MAX_MAGNITUDE
from headrace.envs.tasks.env_state import EnvState


def require_keys(state: EnvState, keys: Sequence[str]) -> None:
    """Raises `BadInput` unless the state's `info` has all of these keys."""
    info = getattr(state, "info", None)
    known = sorted(map(str, info)) if isinstance(info, Mapping) else []
    for key in keys:
        if key not in known:
            way_out = f"Choose from {', '.join(known)}." if known else "Put it there in reset."
            raise BadInput(f"keep_info: the env's info has no {key!r}. {way_out}")


def array_indices(state: EnvState, keys: Sequence[str]) -> list[int]:
    """Which of the state's leaves are under these keys of its `info`."""
    leaves, structure = jax.tree.flatten(state)
    numbered = jax.tree.unflatten(structure, range(len(leaves)))
    return sorted(set(jax.tree.leaves([numbered.info[key] for key in keys])))


def keep_usable(before: EnvState, after: EnvState, keys: Sequence[str], bad: jax.Array) -> EnvState:
    """`after`, with the earlier value of each kept array that the step has spoilt.

    A NaN that was kept would make every later episode of its env bad.
    """
    old_leaves = jax.tree.leaves(before)
    leaves, structure = jax.tree.flatten(after)
    for index in array_indices(after, keys):
        is_usable = ~bad
        if jnp.issubdtype(leaves[index].dtype, jnp.floating):
            is_usable &= (abs(leaves[index]) < MAX_MAGNITUDE).all()
        leaves[index] = jnp.where(is_usable, leaves[index], old_leaves[index])
    return jax.tree.unflatten(structure, leaves)
