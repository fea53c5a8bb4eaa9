"""Random streams that never overlap."""

import numpy as np


def stream(seed: int, start: int, role: str) -> np.random.Generator:
    """The stream of one start of a role. Its replacement has another `start`."""
    path = (*divmod(start, 2**32), *role.encode())
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=path))


def keys(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Raw JAX PRNG keys, [*shape, 2]."""
    return rng.integers(0, 2**32, (*shape, 2), dtype=np.uint32)
