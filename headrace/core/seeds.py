"""Random streams that never overlap."""

import numpy as np


def stream(seed: int, epoch: int, role: str, incarnation: int = 0) -> np.random.Generator:
    """The stream of one role. Its replacement, and its namesake in another epoch, get others."""
    path = (epoch, incarnation, *role.encode())
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=path))


def keys(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Raw JAX PRNG keys, [*shape, 2]."""
    return rng.integers(0, 2**32, (*shape, 2), dtype=np.uint32)
