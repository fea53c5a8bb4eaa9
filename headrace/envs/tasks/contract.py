"""What a JAX env must give, checked as it is traced. Every command loads an env through this."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from headrace.core.errors import BadInput
from headrace.envs.tasks import env_state
from headrace.envs.tasks.env_state import EnvState
from headrace.policies import nested

# The keys of `info` by which Brax's and Playground's training wrappers give themselves away.
_WRAPPERS_KEYS = {
    "EpisodeWrapper": {"episode_done", "episode_metrics"},
    "AutoResetWrapper": {"first_pipeline_state", "first_obs"},
    "BraxAutoResetWrapper": {"AutoResetWrapper_first_obs"},
}
_SINGLE_NUMBERS = (".reward", ".done", ".metrics")  # here, shape (1,) is as good as ()


class BrokenContract(BadInput):
    """An env that cannot be run as plain JAX runs it. `load_task` adds the env's name."""


def whole_number(name: str, value: Any) -> int:
    """A size or a count of steps that the env states, such as `action_size`."""
    is_number = np.ndim(value) == 0 and np.asarray(value).dtype.kind in "iuf"
    if not is_number or value < 1 or value % 1 != 0:
        raise BrokenContract(f"{name} is {value!r}. Make it one whole number, at least 1.")
    return int(value)


def check_reset(state: EnvState) -> None:
    """Refuses what `reset` gave, unless it is the state of one env with no training wrapper."""
    _check_state(state, "reset")
    for name in ("reward", "done"):
        if jnp.size(getattr(state, name)) != 1:
            shape = jnp.shape(getattr(state, name))
            raise BrokenContract(f"{name} has shape {shape}. Give one env, with no batch axis.")
    obs_keys = [key for key, _ in nested.named_arrays(state.obs)]
    for part, keys in (("obs", obs_keys), ("metrics", env_state.metric_names(state))):
        for key, count in Counter(keys).items():
            if count > 1:
                raise BrokenContract(f"{count} parts of {part} have the path {key!r}. Rename one.")
    info = getattr(state, "info", None)
    for wrapper, wrappers_keys in _WRAPPERS_KEYS.items():
        if isinstance(info, Mapping) and wrappers_keys <= set(info):
            raise BrokenContract(
                f"state.info[{min(wrappers_keys)!r}] shows an inner {wrapper}, which stays on. "
                "Give the env without it (Brax's envs.get_environment in place of envs.create), "
                "and set --episode-length and --action-repeat."
            )


def check_step(before: EnvState, after: EnvState) -> None:
    """Refuses what `step` gave, unless it has the arrays and the shapes of the state before it."""
    _check_state(after, "step")
    old_shapes = _shapes(before)
    new_shapes = _shapes(after)
    for name in sorted(old_shapes | new_shapes):
        old = old_shapes.get(name, "missing")
        new = new_shapes.get(name, "missing")
        is_one_number = name.startswith(_SINGLE_NUMBERS) and {old, new} == {(), (1,)}
        if old != new and not is_one_number:
            raise BrokenContract(
                f"state{name} is {old} after reset and {new} after step. Give it one shape in both."
            )
    structure: object = jax.tree.structure(before)
    if structure != jax.tree.structure(after):
        raise BrokenContract(
            "step changed the type of a container in the state, or a field that is not a pytree "
            "node. Keep both as reset gave them."
        )


def unlogged_metrics(state: EnvState) -> Iterator[str]:
    """A warning for each metric that is too long to log by element."""
    for name, shape in env_state.metric_shapes(state).items():
        if math.prod(shape) > env_state.MOST_METRIC_ELEMENTS:
            yield (
                f"The metric {name!r} has shape {shape}, and is not logged. Give at most "
                f"{env_state.MOST_METRIC_ELEMENTS} numbers, or their mean."
            )


def _check_state(state: EnvState, method: str) -> None:
    if not all(hasattr(state, part) for part in ("obs", "reward", "done")):
        raise BrokenContract(
            f"{method} gave a {type(state).__name__}. Return a State with obs, reward and done."
        )
    for path, leaf in jax.tree.leaves_with_path(state):
        if not (hasattr(leaf, "dtype") or isinstance(leaf, int | float | complex)):
            raise BrokenContract(
                f"state{jax.tree_util.keystr(path)} is a {type(leaf).__name__} after {method}. "
                "A state must be a pytree of arrays and numbers, such as a flax.struct.dataclass."
            )


def _shapes(state: EnvState) -> dict[str, tuple[int, ...]]:
    leaves = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(path): jnp.shape(x) for path, x in leaves}
