"""JAX has dropped `clip`'s keywords `a_min` and `a_max`, which env libraries still pass.

Brax's fluid forces, and so `swimmer`, and two of Playground's hand and arm tasks fail without them.
"""

import functools
from typing import Any

import jax.numpy as jnp

_NEW_NAMES = {"a_min": "min", "a_max": "max"}


@functools.cache
def accept() -> None:
    """For the rest of the process. A call that worked before does what it did."""
    clip = jnp.clip

    @functools.wraps(clip)
    def either(*arguments: Any, **keywords: Any) -> Any:
        return clip(*arguments, **{_NEW_NAMES.get(name, name): x for name, x in keywords.items()})

    jnp.clip = either
