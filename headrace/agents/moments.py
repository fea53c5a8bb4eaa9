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

    def add(self, batch: jax.Array) -> "Moments":
        """Pool with a [B, ...] batch, by the law of total variance."""
        batches = jnp.minimum(self.batches + 1, _MEMORY)
        share, shift = 1 / batches, batch.mean(0) - self.mean
        variance = (1 - share) * (self.variance + share * shift**2) + share * batch.var(0)
        return Moments(self.mean + share * shift, variance, batches)

    @property
    def std(self) -> jax.Array:
        return (self.variance + 1e-8) ** 0.5

    def normalise(self, x: jax.Array) -> jax.Array:
        return jnp.clip((x - self.mean) / self.std, -CLIP, CLIP)
