"""Running means and variances, for normalising observations and scaling rewards."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

OBS_CLIP = 10.0  # standard deviations
_MAX_BATCHES = 100_000  # beyond this old batches fade out, and the float32 count stays accurate


class Moments(NamedTuple):
    """The mean and variance of the batches seen so far. Checkpoints store these field names."""

    mean: jax.Array
    variance: jax.Array
    batches: jax.Array

    @classmethod
    def empty(cls, *shape: int) -> "Moments":
        return cls(jnp.zeros(shape), jnp.ones(shape), jnp.zeros(()))

    def add(self, batch: jax.Array, mask: jax.Array | None = None) -> "Moments":
        """Merges in a [B, ...] batch, by the law of total variance.

        `mask` is [B], and rows where it is 0 are left out.
        """
        if mask is None:
            weight = jnp.float32(1)
            where = None
        else:
            weight = mask.mean()
            where = (mask > 0).reshape(-1, *[1] * (batch.ndim - 1))
        batches = jnp.minimum(self.batches + weight, _MAX_BATCHES)
        share = weight / batches
        delta = batch.mean(0, where=where) - self.mean
        old_variance = (1 - share) * (self.variance + share * delta**2)
        merged = Moments(
            mean=self.mean + share * delta,
            variance=old_variance + share * batch.var(0, where=where),
            batches=batches,
        )
        return jax.tree.map(lambda new, old: jnp.where(weight > 0, new, old), merged, self)

    @property
    def std(self) -> jax.Array:
        return (self.variance + 1e-8) ** 0.5

    def normalise(self, x: jax.Array) -> jax.Array:
        return jnp.clip((x - self.mean) / self.std, -OBS_CLIP, OBS_CLIP)
