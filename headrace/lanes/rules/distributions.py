"""Lowering rules for rejection samplers and distribution functions, traced from JAX's own code.

A sampler draws what XLA draws only if it is the same algorithm, key for key.
"""

import importlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from headrace.core.errors import UnsupportedOperation
from headrace.lanes.rules.context import Context, Rule
from headrace.lanes.rules.tracing import traced


def _private(module: str, name: str) -> Callable[..., Array]:
    """Finds a private function of JAX's.

    It is looked up on use, so that if JAX moves it, only its own primitive is lost.
    """
    with suppress(ImportError, AttributeError):
        return getattr(importlib.import_module(f"jax._src.{module}"), name)
    raise UnsupportedOperation(f"this primitive on JAX {jax.__version__}")


def _gamma(ctx: Context, keys: Array, shapes: Array) -> Array:
    """Beta, Dirichlet, chi-squared and t draws are made from these."""
    sample = _private("random.core", "_gamma_impl_local")
    return sample(keys, shapes, log_space=ctx.params["log_space"])


def _poisson(ctx: Context, keys: Array, rates: Array) -> Array:
    return _private("random.core", "_poisson_impl_local")(keys, rates, dtype=ctx.params["dtype"])


def _cumulative(name: str, ctx: Context, *operands: Array) -> Array:
    return _private("lax.special", name)(*jnp.broadcast_arrays(*operands), dtype=ctx.out_aval.dtype)


RULES: dict[str, Rule] = {
    "random_gamma": traced(_gamma),
    "random_poisson": traced(_poisson),
    "igamma": traced(partial(_cumulative, "igamma_impl")),
    "igammac": traced(partial(_cumulative, "igammac_impl")),
    "regularized_incomplete_beta": traced(partial(_cumulative, "regularized_incomplete_beta_impl")),
}
