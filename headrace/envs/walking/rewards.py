"""The terms of a walking task's reward. Each is a pure number, so one weight suits every robot."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from headrace.envs.walking.model.legs import joint_bounds
from headrace.envs.walking.model.robot import Robot

WEIGHTS = {
    "track_velocity": 1.5,
    "track_turning": 0.75,
    "gait": 1.0,
    "gait_drive": 0.75,
    "alive": 0.25,
    "tilt": -4.0,
    "height": -10.0,
    "bounce": -2.0,
    "rocking": -0.5,
    "slip": -2.0,
    "pose": -0.3,
    "crossing": -2.0,
    "limits": -1.0,
    "torque": -0.2,
    "action_rate": -0.4,
}


class Step(NamedTuple):
    """How the robot is after a step. Vectors are in the base frame: x ahead, y left and z up."""

    command: jax.Array  # m/s ahead, m/s to the left, and rad/s
    velocity: jax.Array  # [3]
    angular_velocity: jax.Array  # [3]
    gravity: jax.Array  # [3], a unit vector
    height: jax.Array  # of the trunk above the ground
    joint_positions: jax.Array  # from the pose, for each joint that the policy moves
    joint_velocities: jax.Array
    torques: jax.Array
    action: jax.Array
    last_action: jax.Array
    foot_positions: jax.Array  # [foot, 3], from the trunk
    foot_heights: jax.Array  # of each one's lowest point above the ground
    foot_speeds: jax.Array  # over the ground
    swing: jax.Array  # how high the gait has each foot, from 0 to 1


class Rewards:
    """Works out the terms, before their weights."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._length = robot.leg_length
        self._speed = float(np.sqrt(robot.gravity * robot.leg_length))
        self._torque = robot.scene.weight * robot.leg_length / len(robot.soles)
        self._strength = np.minimum(robot.motors.max_torque, self._torque)
        scene = robot.scene
        joints = robot.motors.joints
        pose = robot.angles(robot.motors)
        low, high = joint_bounds(scene, joints.tolist())
        self._low = np.minimum(low + 0.05 * (high - low) - pose, 0)
        self._high = np.maximum(high - 0.05 * (high - low) - pose, 0)
        data = scene.posed(robot.stance.qpos)
        # A joint that does not pitch has little to do in walking ahead.
        self._pose_weights = np.where(abs(data.xaxis[joints, 1]) > 0.7, 0.2, 1.0)
        self._lifts = _lift_jacobian(robot, data) * robot.action_scale / robot.lift
        self._pairs = np.triu_indices(len(robot.soles), 1)
        feet = data.xpos[[leg.foot for leg in robot.stance.legs]]
        feet += [
            data.xmat[leg.foot].reshape(3, 3) @ sole.centres.mean(0)
            for leg, sole in zip(robot.stance.legs, robot.soles, strict=True)
        ]
        gaps = self._gaps(feet * [1, 1, 0])
        self._distances = np.linalg.norm(gaps, axis=1)
        self._directions = gaps / self._distances[:, None].clip(1e-6)
        self._closest = 0.9 if len(robot.soles) == 2 else 0.2

    def _gait_drive(self, step: Step) -> jax.Array:
        """Whether the targets raise the swinging feet above the others, by enough.

        A loaded foot stays down under small actions, so its height gives a new policy no gradient.
        """
        raised = self._lifts @ step.action
        wanted = step.swing - step.swing.mean()
        shortfall = abs(wanted) - jnp.sign(wanted) * (raised - raised.mean())
        return 1 - 2 * shortfall.clip(0, 1).mean()

    def _gaps(self, feet: np.ndarray | jax.Array) -> np.ndarray | jax.Array:
        first, second = self._pairs
        return feet[first] - feet[second]

    def terms(self, step: Step) -> dict[str, jax.Array]:
        robot = self._robot
        top_speed, _, top_turn = robot.top_speeds
        lift_errors = step.foot_heights.clip(0) / robot.lift - step.swing
        is_touching = step.foot_heights < 0.1 * robot.lift
        apart = (self._gaps(step.foot_positions) * self._directions).sum(1) / self._distances
        past_limits = step.joint_positions - step.joint_positions.clip(self._low, self._high)
        swings = step.joint_positions / robot.action_scale
        return {
            "track_velocity": jnp.exp(-velocity_error(step) / (0.4 * top_speed)),
            "track_turning": jnp.exp(-turning_error(step) / (0.6 * top_turn)),
            "gait": jnp.exp(-jnp.square(lift_errors).mean() / 0.15),
            "gait_drive": self._gait_drive(step),
            "alive": jnp.float32(1),
            "tilt": jnp.square(step.gravity[:2]).sum(),
            "height": jnp.square((step.height - robot.height) / self._length),
            "bounce": jnp.square(step.velocity[2] / self._speed),
            "rocking": jnp.square(step.angular_velocity[:2] * self._length / self._speed).sum(),
            "slip": (is_touching * step.foot_speeds).mean() / self._speed,
            "pose": (self._pose_weights * jnp.square(swings)).mean(),
            "crossing": (self._closest - apart).clip(0).sum(),
            "limits": abs(past_limits / robot.action_scale).sum(),
            "torque": jnp.square(step.torques / self._strength).mean(),
            "action_rate": jnp.square(step.action - step.last_action).mean(),
        }


def _lift_jacobian(robot: Robot, data: mujoco.MjData) -> np.ndarray:
    """How fast each foot rises as each driven joint turns, as [foot, joint]."""
    model = robot.scene.model
    rows = []
    for leg, sole in zip(robot.stance.legs, robot.soles, strict=True):
        is_flat = len(sole.radii) > 1  # then the ankle's rise counts, and not a tilt of the sole
        point = data.xanchor[leg.joints[-1]] if is_flat else leg.bottom(data)
        jacobian = np.zeros((3, model.nv))
        mujoco.mj_jac(model, data, jacobian, None, point, leg.foot)
        rows.append(jacobian[2, model.jnt_dofadr[robot.motors.joints]])
    return np.array(rows).round(4)


def velocity_error(step: Step) -> jax.Array:
    """In m/s, in the plane."""
    return jnp.linalg.norm(step.command[:2] - step.velocity[:2])


def turning_error(step: Step) -> jax.Array:
    """In rad/s."""
    return abs(step.command[2] - step.angular_velocity[2])
