"""The slow imports of an algorithm's module, each put off until one of its attributes is used.

The command line, the driver and the actors import every built-in algorithm, for its options, and
must not load JAX. So such an algorithm takes these modules from here, and uses them
only inside functions and, with `from __future__ import annotations`, in annotations.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["Array", "jax", "jnp", "parts"]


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
else:
    Array = Any  # for annotations only
    jax = _DeferredModule("jax")
    jnp = _DeferredModule("jax.numpy")
    parts = _DeferredModule("headrace.agents.parts")
