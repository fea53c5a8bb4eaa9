"""Rules written in JAX, for primitives that are made of simpler ones."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax

from headrace.lanes.rules.site import Nodes, Rule, Site


def traced(function: Callable[..., Any]) -> Rule:
    """A rule from `function(site, *arrays)`, which takes and returns JAX arrays."""

    def rule(site: Site, *operands: Nodes) -> list[Nodes]:
        shapes = [jax.ShapeDtypeStruct(var.aval.shape, var.aval.dtype) for var in site.eqn.invars]
        jaxpr = jax.make_jaxpr(partial(function, site))(*shapes)
        return site.call(jaxpr, operands)

    return rule
