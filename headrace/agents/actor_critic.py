"""What the built-in algorithms share: a loss for the policy and one for the critic."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from headrace.agents.algorithm import Algorithm, Batch, Metrics
from headrace.agents.deferred import Array, jax, jnp, parts
from headrace.core.errors import BadInput
from headrace.system.origins import place_of

Loss = Callable[[Any, "parts.State", Batch, Array], tuple[Array, Metrics]]


class ActorCritic(Algorithm):
    """A subclass of a built-in algorithm may replace either loss.

    A loss is differentiated in its first argument, which is its own weights. It takes any others
    from `state`, and returns a number and a dict of metrics.
    """

    _critic_name: ClassVar[str] = "critics"  # in `State.learned`

    def policy_loss(
        self, policy: Any, state: parts.State, batch: Batch, key: Array
    ) -> tuple[Array, Metrics]:
        raise NotImplementedError

    def critic_loss(
        self, critic: Any, state: parts.State, batch: Batch, key: Array
    ) -> tuple[Array, Metrics]:
        raise NotImplementedError

    def _policy_gradient(self, state: parts.State, batch: Batch, key: Array) -> tuple[Any, Metrics]:
        weights = state.learned["policy"]
        return _gradient("policy_loss", self.policy_loss, weights, state, batch, key)

    def _critic_gradient(self, state: parts.State, batch: Batch, key: Array) -> tuple[Any, Metrics]:
        weights = state.learned[self._critic_name]
        return _gradient("critic_loss", self.critic_loss, weights, state, batch, key)


def _gradient(name: str, loss: Loss, weights: Any, *arguments: Any) -> tuple[Any, Metrics]:
    """The loss's gradient, and its metrics with its own value among them."""

    def checked_loss(weights: Any) -> tuple[Array, Metrics]:
        result = loss(weights, *arguments)
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise BadInput(f"algo: {place_of(loss)} must return (loss, metrics).")
        if shape := jnp.shape(result[0]):
            raise BadInput(
                f"algo: {place_of(loss)} gave a loss of shape {shape}. Give one "
                "number, such as its mean."
            )
        return result

    (value, metrics), grads = jax.value_and_grad(checked_loss, has_aux=True)(weights)
    return grads, {name: value, **metrics}
