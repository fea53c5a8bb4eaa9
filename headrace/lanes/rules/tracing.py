"""Lets a lowering rule be written in JAX, for a primitive that is made of simpler ones."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax

from headrace.core.errors import UnsupportedOperation
from headrace.lanes.rules.context import Context, Nodes, Rule


def traced(function: Callable[..., Any]) -> Rule:
    """A rule from `function(ctx, *arrays)`, which takes and returns JAX arrays."""

    def rule(ctx: Context, *operands: Nodes) -> list[Nodes]:
        shapes = [jax.ShapeDtypeStruct(var.aval.shape, var.aval.dtype) for var in ctx.eqn.invars]
        jaxpr = jax.make_jaxpr(partial(function, ctx))(*shapes)
        return ctx.lower_jaxpr(jaxpr, operands)

    return rule


def _expand(ctx: Context, *operands: jax.Array) -> Any:
    """JAX 0.12 keeps a few functions whole until it lowers them, such as `searchsorted`.

    Only those of `jax.numpy` are taken: a kernel's cache key would not cover the code of others.
    """
    if not type(ctx.params["_prim"]).__module__.startswith("jax._src.numpy."):
        raise UnsupportedOperation("this primitive")
    return ctx.eqn.primitive.to_lojax(*operands, **ctx.params)


RULES: dict[str, Rule] = {"call_hi_primitive": traced(_expand)}
