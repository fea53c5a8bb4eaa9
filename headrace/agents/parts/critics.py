"""Q functions for the off-policy agents: plain, or a distribution over fixed returns.

The distribution is that of Bellemare et al., "A Distributional Perspective on Reinforcement
Learning". Rewards are scaled, so one support serves every task.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from headrace.agents.networks.mlp import Mlp
from headrace.agents.parts.moments import Moments
from headrace.config.settings import Settings

REACH = 3.0  # the support holds the return of a scaled reward this large at every step


def reward_scale(sizes: Moments) -> Array:
    """The root mean square, or more where rewards are so rare that one would pass `REACH`."""
    root = jnp.hypot(sizes.mean, sizes.std)
    when_paid = jnp.where(sizes.mean > 0, root**2 / sizes.mean, 0)
    return jnp.maximum(root, when_paid / REACH)


def horizon(discount: float) -> float:
    """The return of a reward of 1 at every step, held finite for a discount of 1."""
    return 1 / max(1 - discount, 1e-3)


def td_target(reward: Array, discount: Array, next_value: Array) -> Array:
    """Bootstrapped target. `discount` is 0 on termination, not on a time limit."""
    return reward + discount * jax.lax.stop_gradient(next_value)


def project(masses: Array, returns: Array, support: np.ndarray) -> Array:
    """Shares each mass between the two atoms round its return. [B, K] in and out."""
    last = len(support) - 1
    place = jnp.clip((returns - support[0]) * (last / (support[-1] - support[0])), 0, last)
    below = jnp.minimum(place.astype(jnp.int32), last - 1)
    rows, upward = jnp.arange(len(masses))[:, None], masses * (place - below)
    return (
        jnp.zeros_like(masses).at[rows, below].add(masses - upward).at[rows, below + 1].add(upward)
    )


class Critics:
    def __init__(self, settings: Settings, inputs: int, count: int) -> None:
        self._inputs, self._count, self._atoms = inputs, count, settings.critic_atoms
        self._network = Mlp(settings.critic_layers, self._atoms, "relu", settings.precision)
        edge = REACH * horizon(settings.discount**settings.n_step)
        self._support = np.linspace(-edge, edge, self._atoms, dtype=np.float32)

    def init(self, key: Array) -> tuple[Any, ...]:
        pair = jnp.zeros((1, self._inputs))
        return tuple(self._network.init(k, pair) for k in jax.random.split(key, self._count))

    def _outputs(self, critics: tuple[Any, ...], obs: Array, action: Array) -> list[Any]:
        pair = jnp.concatenate([obs, action], axis=1)
        return [self._network.apply(critic, pair) for critic in critics]

    def _mean(self, outputs: Array) -> Array:
        return outputs[:, 0] if self._atoms == 1 else jax.nn.softmax(outputs) @ self._support

    def value(self, critics: tuple[Any, ...], obs: Array, action: Array) -> Array:
        """The lowest of their values, [B]."""
        first, *others = map(self._mean, self._outputs(critics, obs, action))
        return jnp.minimum(first, *others) if others else first

    def target(
        self, critics: tuple[Any, ...], obs: Array, action: Array, reward: Array, discount: Array
    ) -> Array:
        """What to learn, from the critic that values the next step least: [B, 1 or atoms]."""
        first, *others = self._outputs(critics, obs, action)
        for other in others:
            first = jnp.where((self._mean(other) < self._mean(first))[:, None], other, first)
        if self._atoms == 1:
            return td_target(reward[:, None], discount[:, None], first)
        returns = td_target(reward[:, None], discount[:, None], jnp.asarray(self._support))
        return jax.lax.stop_gradient(project(jax.nn.softmax(first), returns, self._support))

    def losses(
        self, critics: tuple[Any, ...], obs: Array, action: Array, target: Array
    ) -> tuple[Array, Array]:
        """Each row's loss and the size of its TD error, as means over the critics, both [B]."""
        outputs = self._outputs(critics, obs, action)
        aim = target[:, 0] if self._atoms == 1 else target @ self._support
        errors = [self._mean(each) - aim for each in outputs]
        if self._atoms == 1:
            losses = [error**2 for error in errors]
        else:
            losses = [-(target * jax.nn.log_softmax(each)).sum(1) for each in outputs]
        count = jnp.float32(len(critics))
        return sum(losses) / count, sum(map(abs, errors)) / count
