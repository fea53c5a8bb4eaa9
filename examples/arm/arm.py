"""A two-link arm, from its own MJCF file, that reaches for a target on MJX.

headrace check --env examples/arm/arm.py:Arm
headrace train --env examples/arm/arm.py:Arm --randomize examples/arm/arm.py:randomize \
    --episode-length 50 --steps 300k
"""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from brax.envs.base import PipelineEnv, State
from brax.io import mjcf


class Arm(PipelineEnv):
    """Pays for the distance from its tip to a random target, and a little for effort."""

    def __init__(self, effort_cost: float = 0.01) -> None:
        super().__init__(mjcf.load(Path(__file__).with_name("arm.xml")), "mjx", n_frames=4)
        self._effort_cost = effort_cost

    def reset(self, rng: jax.Array) -> State:
        pose_key, target_key = jax.random.split(rng)
        pose = jax.random.uniform(pose_key, (2,), minval=-jnp.pi, maxval=jnp.pi)
        target = jax.random.uniform(target_key, (2,), minval=-0.25, maxval=0.25)
        data = self.pipeline_init(pose, jnp.zeros(2))
        zero = jnp.zeros(())
        obs = self._observe(data, target)
        return State(data, obs, zero, zero, metrics={"distance": zero}, info={"target": target})

    def step(self, state: State, action: jax.Array) -> State:
        data = self.pipeline_step(state.pipeline_state, action)
        target = state.info["target"]
        distance = jnp.linalg.norm(target - data.site_xpos[0, :2])
        return state.replace(
            pipeline_state=data,
            obs=self._observe(data, target),
            reward=-distance - self._effort_cost * jnp.square(action).sum(),
            metrics={"distance": distance},
        )

    def _observe(self, data: Any, target: jax.Array) -> jax.Array:
        """The offset to the target is in the upper link's frame, where it is easiest to use."""
        offset = data.xmat[1].T[:2, :2] @ (target - data.site_xpos[0, :2])
        return jnp.concatenate([offset, jnp.cos(data.q[1:]), jnp.sin(data.q[1:]), data.qd])


def randomize(model: Any, rng: jax.Array) -> tuple[Any, Any]:
    """Joint damping within 30% of the file's. `rng` is a batch of keys."""
    scales = jax.vmap(lambda key: jax.random.uniform(key, (2,), minval=0.7, maxval=1.3))(rng)
    in_axes = jax.tree.map(lambda _: None, model).tree_replace({"dof_damping": 0})
    return model.tree_replace({"dof_damping": model.dof_damping * scales}), in_axes
