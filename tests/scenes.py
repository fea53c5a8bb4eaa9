"""Envs whose pictures are known."""

from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from flax import struct

from tests.gym_toys import Naming

_XML = """<mujoco><worldbody>
  <light directional="true" pos="0 0 3"/>
  <geom type="plane" size="1 1 1" rgba="0 0 1 1"/>
  <body name="a/b &lt;i>" pos="0 0 0.5">
    <joint type="slide" axis="1 0 0"/><geom size="0.2" rgba="1 0 0 1"/>
  </body>
</worldbody></mujoco>"""


def named(factory):
    """The text of `--env` or `--randomize` for a class or function in this file."""
    return f"{Path(__file__)}:{factory}"


@struct.dataclass
class Data:
    """The part of MJX's data that a renderer reads."""

    qpos: jax.Array


@struct.dataclass
class State:
    """An env's state in Playground's form."""

    data: Data
    obs: jax.Array
    reward: jax.Array
    done: jax.Array


@struct.dataclass
class Model:
    """The part of MJX's model that `bigger` randomises."""

    geom_size: jax.Array


class Ball:
    """A red ball, over 2 m of blue floor, moves 1 m along x a step and earns its radius."""

    action_size = 1
    dt = 0.01

    def __init__(self, backend=None):
        self.mj_model = mujoco.MjModel.from_xml_string(_XML)
        self.sys = Model(jnp.float32(self.mj_model.geom_size))

    def reset(self, key):
        return State(Data(jnp.zeros(1)), jnp.zeros(1), jnp.zeros(()), jnp.zeros(()))

    def step(self, state, action):
        qpos = state.data.qpos + 1
        return state.replace(data=Data(qpos), obs=qpos, reward=self.sys.geom_size[1, 0])


def bigger(model, rng):
    """Randomises `Ball`: every size grows by 1.5 to 2 times."""
    scales = jax.vmap(lambda key: jax.random.uniform(key, minval=1.5, maxval=2))(rng)
    return Model(model.geom_size * scales[:, None, None]), Model(0)


@struct.dataclass
class MocapData(Data):
    """The same, for a model with mocap bodies."""

    mocap_pos: jax.Array


class Chased(Ball):
    """Each step puts a marker 1 m further along y. No step reads its place, or the ball's size."""

    def __init__(self):
        marker = '<body name="marker" mocap="true"><site size="0.1"/></body></worldbody>'
        self.mj_model = mujoco.MjModel.from_xml_string(_XML.replace("</worldbody>", marker))
        self.sys = Model(jnp.float32(self.mj_model.geom_size))

    def reset(self, key):
        return super().reset(key).replace(data=MocapData(jnp.zeros(1), jnp.zeros((1, 3))))

    def step(self, state, action):
        steps = state.obs + 1
        place = steps * jnp.array([[0.0, 1, 0]])
        return state.replace(data=MocapData(steps / 10, place), obs=steps)


class Lamp(Naming):
    """Gets 10 shades brighter each step."""

    metadata = gymnasium.Env.metadata | {"render_modes": ["rgb_array"], "render_fps": 15}
    shade = 0

    def step(self, action):
        self.shade += 10
        return super().step(action)

    def render(self):
        if self.render_mode == "rgb_array":
            return np.full((50, 100, 3), self.shade, np.uint8)
