"""Types and accessors for the parts of a jaxpr that the compiler reads.

JAX annotates every variable with an abstract value that has no shape or dtype. Here all variables
are arrays, so the protocols below describe them more exactly.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import jax
import numpy as np
from jax.extend.core import Primitive


class Aval(Protocol):
    """An array's abstract value. The dtype may also be JAX's dtype for PRNG keys."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    ndim: int
    size: int


class Var(Protocol):
    """A variable or a literal."""

    aval: Aval


class Eqn(Protocol):
    """One application of a primitive."""

    primitive: Primitive
    invars: Sequence[Var]
    outvars: Sequence[Var]
    params: dict[str, Any]
    source_info: Any  # this and the next have types that are private to JAX
    ctx: Any

    def replace(self, **changes: object) -> "Eqn": ...


class Jaxpr(Protocol):
    """A function's equations and variables, and the values of its constants."""

    consts: Sequence[Any]
    constvars: Sequence[Var]
    invars: Sequence[Var]
    outvars: Sequence[Var]
    in_avals: Sequence[Aval]
    eqns: Sequence[Eqn]
    debug_info: Any

    def replace(self, **changes: object) -> Any: ...


def is_jaxpr(value: object) -> bool:
    return hasattr(value, "eqns")


def consts_by_var(jaxpr: Jaxpr) -> dict[Var, Any]:
    """The value of each constant variable, in order."""
    return dict(zip(jaxpr.constvars, jaxpr.consts, strict=True))


def evaluate(eqn: Eqn, operands: Sequence[Any]) -> list[Any]:
    """Runs one equation in JAX, and returns its results."""
    primitive = eqn.primitive
    with eqn.ctx.manager:
        results = primitive.bind(*operands, **primitive.get_bind_params(eqn.params))
    return results if primitive.multiple_results else [results]


def is_key(dtype: np.dtype[Any]) -> bool:
    return jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)


def stored_shape(aval: Aval) -> tuple[int, ...]:
    """An array's shape in a kernel, where a PRNG key adds a last axis for its two words."""
    return (*aval.shape, 2) if is_key(aval.dtype) else tuple(aval.shape)


def stored_dtype(aval: Aval) -> np.dtype[Any]:
    return np.dtype(np.uint32) if is_key(aval.dtype) else aval.dtype


def unwrap_keys(array: Any) -> Any:
    """Replaces typed PRNG keys by their words. Any other array is returned as it is."""
    return jax.random.key_data(array) if is_key(array.dtype) else array


def wrap_keys(aval: Aval, array: Any) -> Any:
    """The inverse of `unwrap_keys`, for an array whose abstract value is `aval`."""
    return jax.random.wrap_key_data(array, impl="threefry2x32") if is_key(aval.dtype) else array
