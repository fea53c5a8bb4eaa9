"""`barkour_joystick`: Barkour v0 follows a commanded forward, sideways and turning speed."""

from importlib.resources import files
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from brax import math
from brax.envs.base import Env, State
from mujoco import mjx

from headrace.envs.robots.bilateral import COMMAND, SPIN, VECTOR

_MODEL = "test_data/barkour_v0/assets/barkour_v0_mjx.xml"
_TIMESTEP = 0.004
_SUBSTEPS = 5
_REACH = 0.4  # radians from the standing pose at an action of 1
_TOP_SPEEDS = np.array([1.0, 0.5, 0.8], np.float32)  # m/s forward, m/s sideways, rad/s
_COMMAND_STEPS = 250  # between changes of the command
_HILL_TOP = 0.05  # metres; the robot starts this much higher on the height field

# The command curriculum. Its stage is a factor on `_TOP_SPEEDS`.
_MASTERED = 0.5  # of the most reward for velocity tracking. Standing earns 0.45 at a factor of 1
_RISE_PER_STEP = 1e-6  # of the factor, for each step of the episodes that earned that

# The mirror, from left to right. The joints turn in mirrored directions, so they keep their signs.
_MIRRORED_FEET = np.array([1, 0, 3, 2])  # and legs' joints: front right, front left, and the hind
_MIRRORED_JOINTS = np.arange(12).reshape(4, 3)[_MIRRORED_FEET].ravel()
_MIRRORED_MOTORS = np.roll(np.arange(12), 6)  # the left legs' come first

_REWARD_WEIGHTS = {
    "track_velocity": 1.5,
    "track_turning": 0.75,
    "air_time": 5.0,
    "bounce": -1.0,
    "rocking": -0.03,
    "tilt": -3.0,
    "pose": -0.1,
    "torque": -2e-4,
    "action_rate": -0.02,
    "fall": -2.0,
}


def build_model(terrain: str, sensors: bool) -> mujoco.MjModel:
    """Compiles the model that ships with MJX, on its own height field or on a plane."""
    if terrain not in ("flat", "hfield"):
        raise ValueError(f"terrain is flat or hfield, not {terrain!r}")
    spec = mujoco.MjSpec.from_file(str(files("mujoco.mjx") / _MODEL))
    spec.option.timestep = _TIMESTEP
    if terrain == "flat":
        floor = spec.geom("hfield_floor")
        floor.type = mujoco.mjtGeom.mjGEOM_PLANE
        floor.hfieldname = ""
        floor.size = [0, 0, 0.05]
        floor.material = "groundplane"
        spec.delete(spec.hfield("rand_uniform"))
    if sensors:  # the model has these on a site that is fixed to the world
        spec.body("chassis").add_site(name="imu")
        for name in ("gyro", "accelerometer"):
            spec.sensor(name).objname = "imu"
    else:
        spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
    return spec.compile()


class BarkourJoystick(Env):
    """A quadruped that is rewarded for matching a random velocity command.

    With `sensors`, the policy reads the model's gyro and accelerometer instead of the true spin.
    `top_speed` is a factor on the ranges of the commands. With `start_speed`, a curriculum raises
    the factor from that to `top_speed`, as the robot learns to follow them.
    """

    backend = "mjx"
    dt = _TIMESTEP * _SUBSTEPS
    action_size = 12

    def __init__(
        self,
        terrain: str = "flat",
        sensors: bool = False,
        top_speed: float = 1.0,
        start_speed: float | None = None,
    ) -> None:
        if not top_speed > 0:
            raise ValueError(f"top_speed is a factor above 0, not {top_speed}")
        if start_speed is not None and not 0 < start_speed <= top_speed:
            raise ValueError(
                f"start_speed is above 0 and at most top_speed ({top_speed}), not {start_speed}"
            )
        self._top_speed = float(top_speed)
        self._start_speed = start_speed
        model = build_model(terrain, sensors)
        self.mj_model = model
        self.sys = mjx.put_model(model, impl="jax")
        self._sensors = sensors
        self._lift = _HILL_TOP if terrain == "hfield" else 0.0
        self._standing = model.key("standing")
        self._feet = np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_SPHERE)

    @property
    def observation_size(self) -> dict[str, tuple[int, ...]]:
        shapes = jax.eval_shape(self.reset, jax.random.PRNGKey(0)).obs
        return {key: value.shape for key, value in shapes.items()}

    def initial_curriculum(self) -> dict[str, float] | None:
        if self._start_speed is None:
            return None
        return {"speed": float(self._start_speed)}

    def update_curriculum(
        self, curriculum: dict[str, float], stats: dict[str, float]
    ) -> dict[str, float]:
        """The rise is by steps played, so that it does not depend on how often this is called."""
        speed = curriculum["speed"]
        if stats["mean/reward/track_velocity"] > _MASTERED * _REWARD_WEIGHTS["track_velocity"]:
            speed += _RISE_PER_STEP * stats["episodes"] * stats["length"]
        return {"speed": min(speed, self._top_speed)}

    def reset(self, rng: jax.Array, curriculum: dict[str, jax.Array] | None = None) -> State:
        stage = {} if curriculum is None else {"command_scale": curriculum["speed"]}
        rng, pose_key, speed_key, command_key = jax.random.split(rng, 4)
        qpos = jnp.float32(self._standing.qpos).at[2].add(self._lift)
        qpos = qpos.at[7:].add(jax.random.uniform(pose_key, (12,), minval=-0.1, maxval=0.1))
        qvel = jnp.zeros(18)
        qvel = qvel.at[:6].set(jax.random.uniform(speed_key, (6,), minval=-0.2, maxval=0.2))
        data = mjx.make_data(self.mj_model, impl="jax")
        data = data.replace(qpos=qpos, qvel=qvel, ctrl=jnp.float32(self._standing.ctrl))
        data = mjx.forward(self.sys, data)
        info = {
            "rng": rng,
            "command": self._command(command_key, stage),
            "command_age": jnp.int32(0),
            "last_action": jnp.zeros(12),
            "air_time": jnp.zeros(4),
            **stage,
        }
        zero = jnp.zeros(())
        metrics = {f"reward/{name}": zero for name in _REWARD_WEIGHTS} | {"velocity_error": zero}
        return State(data, self._observe(data, info), zero, zero, metrics, info)

    def step(self, state: State, action: jax.Array) -> State:
        data = state.pipeline_state.replace(ctrl=self._standing.ctrl + _REACH * action)
        data = jax.lax.fori_loop(0, _SUBSTEPS, lambda _, old: mjx.step(self.sys, old), data)
        info = state.info
        command = info["command"]
        velocity, spin, down = _in_body_frame(data)
        touching = self._touching(data)
        fallen = (down[2] > -0.5) | (data.qpos[2] < 0.1)
        squared_error = jnp.square(command[:2] - velocity[:2]).sum()
        landings = jnp.where(touching & (info["air_time"] > 0), info["air_time"] - 0.1, 0)
        terms = {
            "track_velocity": jnp.exp(-squared_error / 0.25),
            "track_turning": jnp.exp(-jnp.square(command[2] - spin[2]) / 0.25),
            "air_time": jnp.minimum(landings, 0.2).sum() * command.any(),
            "bounce": jnp.square(data.qvel[2]),
            "rocking": jnp.square(spin[:2]).sum(),
            "tilt": jnp.square(down[:2]).sum(),
            "pose": jnp.square(data.qpos[7:] - self._standing.qpos[7:]).sum(),
            "torque": jnp.square(data.actuator_force).sum(),
            "action_rate": jnp.square(action - info["last_action"]).sum(),
            "fall": fallen,
        }
        rewards = {f"reward/{name}": _REWARD_WEIGHTS[name] * term for name, term in terms.items()}

        rng, command_key = jax.random.split(info["rng"])
        age = (info["command_age"] + 1) % _COMMAND_STEPS
        info = info | {
            "rng": rng,
            "command": jnp.where(age == 0, self._command(command_key, info), command),
            "command_age": age,
            "last_action": action,
            "air_time": jnp.where(touching, 0, info["air_time"] + self.dt),
        }
        return state.replace(
            pipeline_state=data,
            obs=self._observe(data, info),
            reward=sum(rewards.values()),
            done=fallen.astype(jnp.float32),
            metrics=state.metrics | rewards | {"velocity_error": jnp.sqrt(squared_error)},
            info=info,
        )

    def _command(self, key: jax.Array, info: dict[str, Any]) -> jax.Array:
        """Samples a velocity command. One in ten is to stand still."""
        uniform = jax.random.uniform(key, (4,), minval=-1)
        ranges = _TOP_SPEEDS * info.get("command_scale", self._top_speed)
        return jnp.where(uniform[3] < -0.8, 0, uniform[:3] * ranges)

    def mirror(
        self, obs: dict[str, jax.Array], action: jax.Array
    ) -> tuple[dict[str, jax.Array], jax.Array]:
        """The same observation and action, with left and right swapped."""
        vectors = [VECTOR.signs] * (2 if self._sensors else 1)  # any acceleration, and gravity
        signs = np.concatenate([SPIN.signs, *vectors, COMMAND.signs], dtype=np.float32)
        angles, speeds, last_action = obs["state"][len(signs) :].reshape(3, 12)
        state = [
            obs["state"][: len(signs)] * signs,
            angles[_MIRRORED_JOINTS],
            speeds[_MIRRORED_JOINTS],
            last_action[_MIRRORED_MOTORS],
        ]
        velocity, height, air_time = jnp.split(obs["privileged_state"], [3, 4])
        privileged = [VECTOR(velocity), height, air_time[_MIRRORED_FEET]]
        mirrored = {
            "state": jnp.concatenate(state),
            "privileged_state": jnp.concatenate(privileged),
        }
        return mirrored, action[_MIRRORED_MOTORS]

    def _touching(self, data: mjx.Data) -> jax.Array:
        """Whether each foot is on the ground."""
        contact = data._impl.contact
        on_foot = (contact.geom[:, :, None] == self._feet).any(1)
        return (on_foot & (contact.dist[:, None] < 1e-3)).any(0)

    def _observe(self, data: mjx.Data, info: dict[str, Any]) -> dict[str, jax.Array]:
        velocity, spin, down = _in_body_frame(data)
        inertial = [spin]
        if self._sensors:
            starts = (self.mj_model.sensor(name).adr[0] for name in ("gyro", "accelerometer"))
            inertial = [data.sensordata[start : start + 3] for start in starts]
        joints = [data.qpos[7:] - self._standing.qpos[7:], data.qvel[6:]]
        return {
            "state": jnp.concatenate(
                [*inertial, down, info["command"], *joints, info["last_action"]]
            ),
            "privileged_state": jnp.concatenate([velocity, data.qpos[2:3], info["air_time"]]),
        }


def _in_body_frame(data: mjx.Data) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The chassis's velocity and spin, and the direction of gravity."""
    attitude = data.qpos[3:7]
    down = math.inv_rotate(jnp.float32([0, 0, -1]), attitude)
    return math.inv_rotate(data.qvel[:3], attitude), data.qvel[3:6], down
