"""Running means and variances, for normalising observations and scaling rewards."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from headrace.policies.symmetry import Reflection

OBS_CLIP = 10.0  # standard deviations
_MAX_BATCHES = 100_000  # beyond this old batches fade out, and the float32 count stays accurate
_ROUNDING = 2e-6  # the spread that float32 sums give a constant, as a share of its magnitude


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

    def with_reflection(self, reflection: Reflection) -> "Moments":
        """The moments of the same batches together with their mirror images."""
        mean = (self.mean + reflection(self.mean)) / 2
        variance = self.variance + (self.mean - mean) ** 2
        return self._replace(mean=mean, variance=(variance + reflection.unsigned(variance)) / 2)

    @property
    def std(self) -> jax.Array:
        return (self.variance + 1e-8) ** 0.5

    @property
    def is_constant(self) -> jax.Array:
        """Whether each element has varied by no more than rounding."""
        return self.variance**0.5 <= _ROUNDING * self._magnitude

    @property
    def scale(self) -> jax.Array:
        """What `normalise` divides by: the spread, or for a constant its magnitude.

        A network learns nothing of an input that never varies. Divided by its own spread, the least
        change in it, such as a real sensor's offset, would swamp the other inputs.
        """
        xp = self.mean.__array_namespace__()  # on the host, this must not call the device
        return xp.where(self.is_constant, self._magnitude, self.std)

    @property
    def _magnitude(self) -> jax.Array:
        return abs(self.mean).clip(1, None)

    def normalise(self, x: jax.Array) -> jax.Array:
        return jnp.clip((x - self.mean) / self.scale, -OBS_CLIP, OBS_CLIP)
