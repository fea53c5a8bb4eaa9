"""Finds the one dtype that each array of an env's state has for a whole episode.

In a Python loop a timer may begin as the integer 0 and then become a float. A compiled step needs
fixed types, so each array gets the type that holds what both `reset` and `step` put in it.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxprs_in_params
from jax.extend.core.primitives import convert_element_type_p

from headrace.envs.tasks.env_state import EnvState, strongly_typed
from headrace.lanes.jaxprs import Jaxpr


class _Type(NamedTuple):
    dtype: np.dtype[Any]
    is_weak: bool  # like a Python number, it takes the precision of what it is combined with


class StateTypes:
    """Casts the states that pass in and out of an env, and learns their types as it is traced.

    Trace `reset` and `step` through it, and trace them again for as long as `revise` says so. Most
    envs keep their types, and are traced once. An episode holds no weak type, as a loop's carry
    must not.
    """

    def __init__(self) -> None:
        self._carried: list[_Type] = []  # in the order of the state's leaves
        self._needed: list[_Type] = []  # by the step that was traced last

    def after_reset(self, state: EnvState) -> EnvState:
        """The state that `reset` gave, in the carried types."""
        leaves, structure = jax.tree.flatten(state)
        if not self._carried:
            self._carried = [_type_of(leaf) for leaf in leaves]
        self._carried = list(map(_holding, leaves, self._carried))
        return jax.tree.unflatten(structure, map(_cast, leaves, self._carried))

    def before_step(self, state: EnvState) -> EnvState:
        """The state as `step` is to see it. It is a new tree, since envs change theirs in place."""
        leaves, structure = jax.tree.flatten(state)
        return jax.tree.unflatten(structure, map(_with_weakness, leaves, self._carried))

    def after_step(self, before: EnvState, after: EnvState) -> EnvState:
        """The state that `step` gave, in the carried types and the shapes of `before`."""
        old_leaves, structure = jax.tree.flatten(before)
        new_leaves = jax.tree.leaves(after)
        self._needed = list(map(_common_type, self._carried, map(_type_of, new_leaves)))
        leaves = map(_cast, new_leaves, self._needed)
        fitted = []
        for old, new in zip(old_leaves, leaves, strict=True):
            if new.dtype != old.dtype:
                fitted.append(old)  # this trace will be revised, and only has to finish
            else:
                fitted.append(new.reshape(old.shape) if new.shape != old.shape else new)
        return jax.tree.unflatten(structure, fitted)

    def revise(self, step: Jaxpr) -> bool:
        """Adopts the types that this trace of the step calls for. True if it must be made again.

        Most envs have weak types that turn strong in the first step. That alone is worth a second
        trace only if their weakness showed in the first.
        """
        pairs = zip(self._carried, self._needed, strict=True)
        changes = {(old, new) for old, new in pairs if old != new}
        self._carried = self._needed
        return any(old.dtype != new.dtype or _narrows(step, old.dtype) for old, new in changes)


def _type_of(value: jax.typing.ArrayLike) -> _Type:
    aval = jax.typeof(value)
    return _Type(aval.dtype, aval.weak_type)


def _holding(first_value: jax.typing.ArrayLike, kind: _Type) -> _Type:
    """`kind`, unless the value is a plain integer that it cannot hold, as a uint8 cannot -1."""
    if not (isinstance(first_value, int) and jnp.issubdtype(kind.dtype, jnp.integer)):
        return kind
    limits = np.iinfo(kind.dtype)
    if limits.min <= first_value <= limits.max:
        return kind
    return _type_of(first_value)._replace(is_weak=False)


def _common_type(carried: _Type, given: _Type) -> _Type:
    """JAX's promotion of the two, except that the step's integers are never wrapped round."""
    is_weak = carried.is_weak and given.is_weak
    if carried.dtype == given.dtype:
        return _Type(carried.dtype, is_weak)
    dtype = jnp.result_type(_example(carried), _example(given))
    if jnp.issubdtype(dtype, jnp.integer) and not np.can_cast(given.dtype, dtype):
        dtype = given.dtype
    return _Type(dtype, is_weak)


def _example(kind: _Type) -> Any:
    """What stands for the type in `jnp.result_type`: a Python number, if it is weak."""
    return np.zeros((), kind.dtype).item() if kind.is_weak else kind.dtype


def _cast(value: jax.typing.ArrayLike, kind: _Type) -> jax.Array:
    if not hasattr(value, "dtype") or value.dtype != kind.dtype:
        value = jnp.asarray(value, kind.dtype)
    return strongly_typed(value)


def _with_weakness(array: jax.Array, kind: _Type) -> jax.Array:
    if not kind.is_weak:
        return array
    return convert_element_type_p.bind(array, new_dtype=kind.dtype, weak_type=True, sharding=None)


def _narrows(jaxpr: Jaxpr, dtype: np.dtype[Any]) -> bool:
    """Whether a weak value of this dtype takes another precision anywhere in the jaxpr."""
    family = jnp.floating if jnp.issubdtype(dtype, jnp.floating) else jnp.integer
    for eqn in jaxpr.eqns:
        if eqn.primitive is convert_element_type_p:
            old: Any = eqn.invars[0].aval
            new = eqn.outvars[0].aval.dtype
            if old.weak_type and old.dtype == dtype != new and jnp.issubdtype(new, family):
                return True
        inner_jaxprs: Iterable[Any] = jaxprs_in_params(eqn.params)
        if any(_narrows(inner, dtype) for inner in inner_jaxprs):
            return True
    return False
