"""Independent random streams, derived from the run's seed."""

import numpy as np
from numpy.typing import NDArray


def stream(seed: int, incarnation: int, role: str) -> np.random.Generator:
    """The random stream of one incarnation of a role. Its replacement gets another."""
    spawn_key = (*divmod(incarnation, 2**32), *role.encode())
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=spawn_key))


def keys(rng: np.random.Generator, *shape: int) -> NDArray[np.uint32]:
    """Draw raw JAX PRNG keys, [*shape, 2], without importing JAX."""
    return rng.integers(0, 2**32, (*shape, 2), dtype=np.uint32)
