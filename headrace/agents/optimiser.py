"""Adam, with a step size that follows the run's progress."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from headrace.core.settings import Settings

SCHEDULES: dict[str, Callable[[jax.Array], Any]] = {
    "constant": lambda progress: 1.0,
    "linear": lambda progress: 1 - progress,
    "cosine": lambda progress: (1 + jnp.cos(jnp.pi * progress)) / 2,
}


class Optimiser:
    def __init__(self, settings: Settings) -> None:
        self._adam = optax.adam(settings.learning_rate)
        self._schedule = SCHEDULES[settings.learning_rate_schedule]

    def init(self, params: Any) -> Any:
        return self._adam.init(params)

    def step(self, params: Any, gradients: Any, state: Any, progress: jax.Array) -> tuple[Any, Any]:
        updates, state = self._adam.update(gradients, state)
        share = self._schedule(progress)
        return jax.tree.map(lambda param, update: param + share * update, params, updates), state
