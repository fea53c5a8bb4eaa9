"""A quadruped that runs over a height field, and sees the ground ahead through a height scan.

headrace check --env examples/rough/quadruped.py:Quadruped
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from brax import math
from brax.envs.base import State
from mujoco import mjx

SUBSTEPS = 5
# 7 by 5 points, in metres from the trunk: forward, then to the left.
SCAN = np.mgrid[-0.3:0.9:7j, -0.3:0.3:5j].reshape(2, -1).T.astype(np.float32)


class Quadruped:
    """Earns its forward speed, until it tips over or nears the edge of the field."""

    backend = "mjx"
    action_size = 12

    def __init__(self, speed_weight: float = 1.0) -> None:
        model = mujoco.MjModel.from_xml_path(str(Path(__file__).with_suffix(".xml")))
        heights = np.random.default_rng(0).random((model.hfield_nrow[0], model.hfield_ncol[0]))
        model.hfield_data = heights.ravel()
        self.mj_model = model
        self.sys = mjx.put_model(model, impl="jax")
        self.dt = SUBSTEPS * model.opt.timestep
        self.speed_weight = speed_weight
        self.half_width, _, top, _ = model.hfield_size[0]
        self.heights = jnp.asarray(top * heights, jnp.float32)  # [y, x]

    def reset(self, key: jax.Array) -> State:
        data = mjx.make_data(self.mj_model, impl="jax")
        place = jax.random.uniform(key, (2,), minval=-5, maxval=5)
        data = data.replace(qpos=data.qpos.at[:2].set(place))
        return State(data, self._observe(data), jnp.zeros(()), jnp.zeros(()))

    def step(self, state: State, action: jax.Array) -> State:
        data = state.pipeline_state.replace(ctrl=action)
        data = jax.lax.fori_loop(0, SUBSTEPS, lambda _, old: mjx.step(self.sys, old), data)
        reward = self.speed_weight * data.qvel[0] - 0.01 * jnp.square(action).sum()
        up = math.rotate(jnp.array([0.0, 0, 1]), data.qpos[3:7])
        is_lost = jnp.abs(data.qpos[:2]).max() > self.half_width - 1
        done = jnp.float32((up[2] < 0.5) | is_lost)
        return state.replace(pipeline_state=data, obs=self._observe(data), reward=reward, done=done)

    def _observe(self, data: mjx.Data) -> jax.Array:
        return jnp.concatenate([data.qpos[3:], data.qvel, self._scan(data)])

    def _scan(self, data: mjx.Data) -> jax.Array:
        """The trunk's height over each point, interpolated between the four nearest samples."""
        forward = math.rotate(jnp.array([1.0, 0, 0]), data.qpos[3:7])
        yaw = jnp.arctan2(forward[1], forward[0])
        turn = jnp.array([[jnp.cos(yaw), jnp.sin(yaw)], [-jnp.sin(yaw), jnp.cos(yaw)]])
        points = data.qpos[:2] + SCAN @ turn
        x, y = ((points / self.half_width + 1) / 2 * (len(self.heights) - 1)).T
        ground = jax.scipy.ndimage.map_coordinates(self.heights, [y, x], order=1, mode="nearest")
        return data.qpos[2] - ground
