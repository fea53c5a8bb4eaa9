"""The distributions that policies sample actions from. Arrays have a leading batch axis."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array


def standard_normal(key: Array, shape: tuple[int, ...]) -> Array:
    """The numbers of `jax.random.normal`, drawn flat: XLA does not vectorise a short last axis."""
    flat = jax.random.normal(key, (math.prod(shape),))
    return jax.lax.optimization_barrier(flat).reshape(shape)


def normal_log_density(noise: Array, log_std: Array) -> Array:
    """The log density of a normal distribution at `mean + exp(log_std) * noise`, elementwise."""
    return -(noise**2 + math.log(2 * math.pi)) / 2 - log_std


def _tanh_log_jacobian(x: Array) -> Array:
    """log(1 - tanh(x)^2), in a numerically stable form."""
    return 2 * (math.log(2) - abs(x) - jnp.log(1 + jnp.exp(-2 * abs(x))))


def squashed_gaussian(mean: Array, log_std: Array, noise: Array) -> tuple[Array, Array]:
    """The action tanh(mean + std * noise) as [B, A], and its log density as [B]."""
    pre_tanh_action = mean + jnp.exp(log_std) * noise
    action = jnp.tanh(pre_tanh_action)
    log_density = normal_log_density(noise, log_std) - _tanh_log_jacobian(pre_tanh_action)
    return action, log_density.sum(-1)


class Gaussian(NamedTuple):
    """A diagonal Gaussian, whose samples go through a tanh to become actions."""

    mean: Array
    log_std: Array

    def log_prob(self, pre_tanh_action: Array) -> Array:
        """The log density before the tanh, whose Jacobian cancels in any ratio of densities."""
        noise = (pre_tanh_action - self.mean) * jnp.exp(-self.log_std)
        return normal_log_density(noise, self.log_std).sum(-1)

    def entropy(self, key: Array) -> Array:
        """A one-sample estimate of the entropy after the tanh.

        The entropy before it has no upper bound, so a bonus on that would grow the std for ever.
        """
        pre_tanh_entropy = 0.5 - normal_log_density(jnp.zeros(()), self.log_std)
        std = jnp.exp(self.log_std)
        pre_tanh_action = self.mean + std * standard_normal(key, self.mean.shape)
        return (pre_tanh_entropy + _tanh_log_jacobian(pre_tanh_action)).sum(-1)


class Categorical(NamedTuple):
    """A distribution over discrete actions."""

    logits: Array

    def log_prob(self, index: Array) -> Array:
        """The log probability of an action's index, which is a float of shape [B, 1]."""
        one_hot = index == jnp.arange(self.logits.shape[1])
        return jnp.where(one_hot, jax.nn.log_softmax(self.logits), 0).sum(-1)

    def entropy(self, key: Array) -> Array:
        log_probs = jax.nn.log_softmax(self.logits)
        return -(jnp.exp(log_probs) * log_probs).sum(-1)
