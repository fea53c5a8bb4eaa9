"""Adam, with a step size that follows the run's progress."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from headrace.agents.parts.state import Parts, State
from headrace.config.settings import Settings

SCHEDULES: dict[str, Callable[[jax.Array], Any]] = {
    "constant": lambda progress: 1.0,
    "linear": lambda progress: 1 - progress,
    "cosine": lambda progress: (1 + jnp.cos(jnp.pi * progress)) / 2,
}


class Optimiser:
    """Each learned part has its own Adam, and its own limit on the gradient's norm."""

    def __init__(self, settings: Settings, max_norm: float | None = None) -> None:
        self._adam = optax.adam(settings.learning_rate)
        if max_norm is not None:
            self._adam = optax.chain(optax.clip_by_global_norm(max_norm), self._adam)
        self._schedule = SCHEDULES[settings.learning_rate_schedule]

    def init(self, learned: Parts) -> Parts:
        return {name: self._adam.init(part) for name, part in learned.items()}

    def steps_taken(self, state: State, part: str) -> jax.Array:
        return optax.tree_utils.tree_get(state.optimiser[part], "count")

    def step(self, state: State, gradients: Parts, progress: jax.Array) -> State:
        """Moves the parts that have a gradient."""
        learned, adams, share = dict(state.learned), dict(state.optimiser), self._schedule(progress)
        for name, gradient in gradients.items():
            moves, adams[name] = self._adam.update(gradient, adams[name])
            learned[name] = jax.tree.map(lambda old, move: old + share * move, learned[name], moves)
        return state._replace(learned=learned, optimiser=adams)
