"""Running means and spreads, for normalising observations and scaling rewards."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

CLIP = 10.0  # standard deviations
_MEMORY = 100_000  # batches; past this the oldest fade, and a float32 count still adds up


class Moments(NamedTuple):
    mean: jax.Array
    variance: jax.Array
    batches: jax.Array

    @classmethod
    def empty(cls, *shape: int) -> "Moments":
        return cls(jnp.zeros(shape), jnp.ones(shape), jnp.zeros(()))

    def add(self, batch: jax.Array, counted: jax.Array | None = None) -> "Moments":
        """Pool with a [B, ...] batch, by the law of total variance. `counted` is [B], 0 or 1."""
        size = jnp.float32(1) if counted is None else counted.mean()
        where = None if counted is None else (counted > 0).reshape(-1, *[1] * (batch.ndim - 1))
        batches = jnp.minimum(self.batches + size, _MEMORY)
        share, shift = size / batches, batch.mean(0, where=where) - self.mean
        variance = (1 - share) * (self.variance + share * shift**2)
        pooled = Moments(
            self.mean + share * shift, variance + share * batch.var(0, where=where), batches
        )
        return jax.tree.map(lambda new, old: jnp.where(size > 0, new, old), pooled, self)

    @property
    def std(self) -> jax.Array:
        return (self.variance + 1e-8) ** 0.5

    def normalise(self, x: jax.Array) -> jax.Array:
        return jnp.clip((x - self.mean) / self.std, -CLIP, CLIP)
