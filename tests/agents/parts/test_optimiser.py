"""The schedules of the learning rate."""

import jax
import jax.numpy as jnp
import pytest

from headrace.agents.parts.optimiser import Optimiser
from headrace.agents.parts.state import State
from headrace.config.settings import Settings


@pytest.mark.parametrize(
    ("schedule", "share"), [("constant", 1), ("linear", 1 / 3), ("cosine", 0.25)]
)
def test_the_learning_rate_two_thirds_through_a_run(schedule, share):
    optimiser = Optimiser(Settings(learning_rate=0.1, learning_rate_schedule=schedule))
    learned = {"moved": jnp.float32(0), "resting": jnp.float32(0)}
    state = State(learned, {}, None, None, optimiser.init(learned))
    learned = jax.jit(optimiser.step)(state, {"moved": 7.0}, 2 / 3).learned
    # Adam's first step is the learning rate.
    assert learned == {"moved": pytest.approx(-0.1 * share, rel=1e-4), "resting": 0}
