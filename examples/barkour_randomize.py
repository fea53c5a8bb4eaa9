"""Domain randomisation for Barkour: friction, link masses, payload and motor strength.

headrace train --env barkour_joystick --env-args sensors=true \
    --randomize examples/barkour_randomize.py:randomize
"""

from typing import Any

import jax


def randomize(model: Any, rng: jax.Array) -> tuple[Any, Any]:
    """A batch of models and its `in_axes`, for a batch of keys."""

    def sample(key: jax.Array) -> dict[str, jax.Array]:
        keys = iter(jax.random.split(key, 4))

        def between(low: float, high: float, *shape: int) -> jax.Array:
            return jax.random.uniform(next(keys), shape, minval=low, maxval=high)

        masses = model.body_mass * between(0.9, 1.1, model.nbody)
        strength = between(0.85, 1.15, model.nu)
        return {
            "geom_friction": model.geom_friction.at[:, 0].set(between(0.6, 1.3)),
            "body_mass": masses.at[1].add(between(0, 1)),
            "actuator_gainprm": model.actuator_gainprm.at[:, 0].multiply(strength),
            "actuator_biasprm": model.actuator_biasprm.at[:, 1].multiply(strength),
        }

    fields = jax.vmap(sample)(rng)
    in_axes = jax.tree.map(lambda _: None, model).tree_replace(dict.fromkeys(fields, 0))
    return model.tree_replace(fields), in_axes
