"""The stored form of a network that a graph's operations cannot express: StableHLO, in base64.

It is `jax.export`'s serialisation, which holds array operations and no Python. Running it is the
only thing in this package that imports JAX.
"""

import base64
from collections.abc import Callable, Sequence
from functools import lru_cache

from headrace.policies.spaces import Array


def encode(serialised: bytes | bytearray) -> str:
    return base64.b64encode(serialised).decode()


def run(program: str, operands: Sequence[Array]) -> Array:
    """Runs the program on the CPU. It is compiled once for each batch size."""
    import jax

    with jax.default_device(jax.devices("cpu")[0]):
        return _jitted(program)(*operands)


@lru_cache(maxsize=8)
def _jitted(program: str) -> Callable[..., Array]:
    import jax

    return jax.jit(jax.export.deserialize(bytearray(base64.b64decode(program))).call)
