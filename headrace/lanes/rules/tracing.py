"""Rules written in JAX, for primitives that are made of simpler ones."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax

from headrace.core.errors import UnsupportedOperation
from headrace.lanes.rules.context import Nodes, Rule, Site


def traced(function: Callable[..., Any]) -> Rule:
    """A rule from `function(site, *arrays)`, which takes and returns JAX arrays."""

    def rule(site: Site, *operands: Nodes) -> list[Nodes]:
        shapes = [jax.ShapeDtypeStruct(var.aval.shape, var.aval.dtype) for var in site.eqn.invars]
        jaxpr = jax.make_jaxpr(partial(function, site))(*shapes)
        return site.call(jaxpr, operands)

    return rule


def _expand(site: Site, *operands: jax.Array) -> Any:
    """JAX 0.12 keeps a few functions whole until it lowers them, such as `searchsorted`.

    Only those of `jax.numpy` are taken: a kernel's cache key would not cover the code of others.
    """
    if not type(site["_prim"]).__module__.startswith("jax._src.numpy."):
        raise UnsupportedOperation("this primitive")
    return site.eqn.primitive.to_lojax(*operands, **site.eqn.params)


RULES: dict[str, Rule] = {"call_hi_primitive": traced(_expand)}
