"""Adam, with a learning rate that follows the run's progress."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from headrace.agents.parts.state import NamedWeights, State
from headrace.config.training_settings import AgentSettings

# From the run's progress to the factor on the learning rate.
SCHEDULES: dict[str, Callable[[jax.Array], Any]] = {
    "constant": lambda progress: 1.0,
    "linear": lambda progress: 1 - progress,
    "cosine": lambda progress: (1 + jnp.cos(jnp.pi * progress)) / 2,
}


class Optimiser:
    """Keeps a separate Adam for each entry of `State.learned`, and clips each one's gradient."""

    def __init__(self, settings: AgentSettings, max_norm: float | None = None) -> None:
        self._adam = optax.adam(settings.learning_rate)
        if max_norm is not None:
            self._adam = optax.chain(optax.clip_by_global_norm(max_norm), self._adam)
        self._schedule = SCHEDULES[settings.learning_rate_schedule]

    def init(self, learned: NamedWeights) -> dict[str, optax.OptState]:
        return {name: self._adam.init(weights) for name, weights in learned.items()}

    def steps_taken(self, state: State, name: str) -> jax.Array:
        return optax.tree_utils.tree_get(state.optimiser[name], "count")

    def step(self, state: State, grads: NamedWeights, progress: jax.Array) -> State:
        """Updates the entries of `state.learned` that `grads` has, and leaves the others."""
        scale = self._schedule(progress)
        learned = dict(state.learned)
        adam_states = dict(state.optimiser)
        for name, grad in grads.items():
            updates, adam_states[name] = self._adam.update(grad, adam_states[name])
            learned[name] = jax.tree.map(lambda old, u: old + scale * u, learned[name], updates)
        return state._replace(learned=learned, optimiser=adam_states)
