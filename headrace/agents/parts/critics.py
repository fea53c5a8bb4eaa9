"""Q functions for the off-policy agents: plain, or a distribution over fixed returns.

The distribution is that of Bellemare et al., "A Distributional Perspective on Reinforcement
Learning". Rewards are scaled, so one support serves every task.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from headrace.agents.networks.network import Network
from headrace.agents.parts.moments import Moments

MAX_SCALED_REWARD = 3.0  # the support spans the return of this reward at every step

Weights = tuple[Any, ...]  # one pytree for each critic


def reward_scale(abs_rewards: Moments) -> Array:
    """What to divide rewards by, given the moments of their absolute values.

    It is their root mean square, or more if rewards are so sparse that a typical non-zero one would
    then exceed `MAX_SCALED_REWARD`.
    """
    rms = jnp.hypot(abs_rewards.mean, abs_rewards.std)
    typical_non_zero = jnp.where(abs_rewards.mean > 0, rms**2 / abs_rewards.mean, 0)
    return jnp.maximum(rms, typical_non_zero / MAX_SCALED_REWARD)


def horizon(discount: float) -> float:
    """The return of a reward of 1 at every step, kept finite for a discount of 1."""
    return 1 / max(1 - discount, 1e-3)


def td_target(reward: Array, discount: Array, next_value: Array) -> Array:
    """The bootstrapped target. `discount` is 0 on termination, but not on truncation."""
    return reward + discount * jax.lax.stop_gradient(next_value)


def project(probs: Array, returns: Array, support: np.ndarray) -> Array:
    """Splits each return's probability between the two nearest atoms. Arrays are [B, atoms]."""
    last = len(support) - 1
    position = jnp.clip((returns - support[0]) * (last / (support[-1] - support[0])), 0, last)
    lower = jnp.minimum(position.astype(jnp.int32), last - 1)
    upper_probs = probs * (position - lower)

    def project_row(probs: Array, lower: Array, upper_probs: Array) -> Array:
        projected = jnp.zeros_like(probs).at[lower].add(probs - upper_probs)
        return projected.at[lower + 1].add(upper_probs)

    # XLA splits a scatter among devices only if `vmap` has told it which axis is the batch.
    return jax.vmap(project_row)(probs, lower, upper_probs)


class Critics:
    """One or two Q networks, whose input is a normalised observation followed by an action."""

    def __init__(self, network: Network, atoms: int, discount: float, count: int) -> None:
        """`network` has an output for each atom. `discount` is that of a whole transition."""
        self._count = count
        self._is_distributional = atoms > 1
        self._network = network
        max_return = MAX_SCALED_REWARD * horizon(discount)
        self._support = np.linspace(-max_return, max_return, atoms, dtype=np.float32)

    def init(self, key: Array) -> Weights:
        return tuple(map(self._network.init, jax.random.split(key, self._count)))

    def _outputs(self, critics: Weights, obs: Array, action: Array) -> list[Array]:
        inputs = jnp.concatenate([obs, action], axis=1)
        return [self._network.apply(critic, inputs) for critic in critics]

    def _q(self, outputs: Array) -> Array:
        """The expected return that one critic's outputs stand for, [B]."""
        if self._is_distributional:
            return jax.nn.softmax(outputs) @ self._support
        return outputs[:, 0]

    def value(self, critics: Weights, obs: Array, action: Array) -> Array:
        """The lowest of the critics' Q values, [B]."""
        first, *others = map(self._q, self._outputs(critics, obs, action))
        return jnp.minimum(first, *others) if others else first

    def target(
        self, critics: Weights, next_obs: Array, next_action: Array, reward: Array, discount: Array
    ) -> Array:
        """The TD target, [B, atoms], from the critic with the lowest Q value for each row."""
        lowest, *others = self._outputs(critics, next_obs, next_action)
        for other in others:
            is_lower = self._q(other) < self._q(lowest)
            lowest = jnp.where(is_lower[:, None], other, lowest)
        if not self._is_distributional:
            return td_target(reward[:, None], discount[:, None], lowest)
        returns = td_target(reward[:, None], discount[:, None], jnp.asarray(self._support))
        return jax.lax.stop_gradient(project(jax.nn.softmax(lowest), returns, self._support))

    def losses(
        self, critics: Weights, obs: Array, action: Array, target: Array
    ) -> tuple[Array, Array]:
        """Each row's loss and absolute TD error, averaged over the critics. Both are [B]."""
        outputs = self._outputs(critics, obs, action)
        target_q = target @ self._support if self._is_distributional else target[:, 0]
        td_errors = [self._q(each) - target_q for each in outputs]
        if self._is_distributional:
            losses = [-(target * jax.nn.log_softmax(logits)).sum(1) for logits in outputs]
        else:
            losses = [td_error**2 for td_error in td_errors]
        count = jnp.float32(len(critics))
        return sum(losses) / count, sum(map(abs, td_errors)) / count
