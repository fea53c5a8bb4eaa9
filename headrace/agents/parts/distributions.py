"""The distributions that policies draw actions from. Arrays have a leading batch axis."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from headrace.policies.behaviours import normal_log_density


def _log_slope(raw: Array) -> Array:
    """log(1 - tanh^2), stably."""
    return 2 * (math.log(2) - raw - jax.nn.softplus(-2 * raw))


def squashed_gaussian(mean: Array, log_std: Array, noise: Array) -> tuple[Array, Array]:
    """tanh(mean + std * noise) as [B, A], and its log density as [B]."""
    raw = mean + jnp.exp(log_std) * noise
    return jnp.tanh(raw), (normal_log_density(noise, log_std) - _log_slope(raw)).sum(-1)


class Gaussian(NamedTuple):
    """A draw comes before the tanh, whose slope cancels in any ratio of densities."""

    mean: Array
    log_std: Array

    def log_prob(self, draw: Array) -> Array:
        return normal_log_density((draw - self.mean) * jnp.exp(-self.log_std), self.log_std).sum(-1)

    def entropy(self, key: Array) -> Array:
        """Of the action, by one draw. That of the draw would grow with the spread for ever."""
        of_draw = 0.5 - normal_log_density(jnp.zeros(()), self.log_std)
        draw = self.mean + jnp.exp(self.log_std) * jax.random.normal(key, self.mean.shape)
        return (of_draw + _log_slope(draw)).sum(-1)


class Categorical(NamedTuple):
    """A draw is the choice's number, as a float of shape [B, 1]."""

    logits: Array

    def log_prob(self, draw: Array) -> Array:
        chosen = draw == jnp.arange(self.logits.shape[1])
        return jnp.where(chosen, jax.nn.log_softmax(self.logits), 0).sum(-1)

    def entropy(self, key: Array) -> Array:
        logs = jax.nn.log_softmax(self.logits)
        return -(jnp.exp(logs) * logs).sum(-1)
