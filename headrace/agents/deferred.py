"""The slow imports of an algorithm's module, each put off until one of its attributes is used.

The command line, the driver and the actors import every algorithm, for its options and its
exploration, and must not load JAX. So an algorithm takes these modules from here, and uses them
only inside functions and, with `from __future__ import annotations`, in annotations.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = [
    "Acted",
    "Array",
    "Arrays",
    "Policy",
    "PolicySpec",
    "exploring",
    "jax",
    "jnp",
    "parts",
    "spaces",
]


class _DeferredModule:
    """Stands in for a module. It keeps no state, so any thread may use it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # `inspect`, `copy` and the like must not cause the import
            raise AttributeError(attribute)
        return getattr(import_module(self._name), attribute)


if TYPE_CHECKING:
    import jax
    import jax.numpy as jnp
    from jax import Array

    from headrace.agents import parts
    from headrace.policies import exploring, spaces
    from headrace.policies.exploring import Acted
    from headrace.policies.layers import Arrays
    from headrace.policies.policy import Policy, PolicySpec
else:
    # These are types, for annotations only.
    Acted = Array = Arrays = Policy = PolicySpec = Any
    # These load JAX, so only the agent's methods may use them.
    jax = _DeferredModule("jax")
    jnp = _DeferredModule("jax.numpy")
    parts = _DeferredModule("headrace.agents.parts")
    # These load only NumPy, so a sampler may use them too.
    exploring = _DeferredModule("headrace.policies.exploring")
    spaces = _DeferredModule("headrace.policies.spaces")
