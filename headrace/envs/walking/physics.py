"""Steps the robot's skeleton in MJX, with an episode's random masses, friction, gains and delay."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from mujoco import mjx

from headrace.envs.walking.model.robot import Robot
from headrace.envs.walking.terrain import Terrain

# How far each may stray either way, as a share of itself, at `randomize=1`.
_LINK_MASS = 0.1
_FRICTION = 0.4
_GAINS = 0.15
_PAYLOAD = 0.08  # of the whole mass, on the trunk
_CENTRE_SHIFT = 0.04  # of the leg's length
_LONGEST_DELAY = 0.6  # of the control period


class Physics(NamedTuple):
    """The state of the user's whole model, which either simulator can step."""

    qpos: jax.Array
    qvel: jax.Array
    qacc_warmstart: jax.Array
    act: jax.Array
    is_grounded: jax.Array  # the trunk touches the ground, which only C MuJoCo can tell


class Variation(NamedTuple):
    """How one episode's robot differs from the file's."""

    body_mass: jax.Array
    centre_shift: jax.Array  # of the trunk's mass
    friction: jax.Array  # this and the next two are factors
    stiffness: jax.Array
    damping: jax.Array
    delay: jax.Array  # before a new target reaches the motors, in control periods


class SkeletonPhysics:
    def __init__(self, robot: Robot, terrain: Terrain | None) -> None:
        self._robot = robot
        self._terrain = terrain
        self._skeleton = robot.skeleton
        model = self._skeleton.model
        self._model = mjx.put_model(model, impl="jax")
        self._substeps = round(robot.control_period / model.opt.timestep)
        self._motors = robot.motors
        joints = [self._skeleton.joints.index(joint) for joint in self._motors.joints]
        self._places = model.jnt_qposadr[joints]
        self._dofs = model.jnt_dofadr[joints]
        self._trunk = int(model.jnt_bodyid[0])
        self._radii = model.geom_size[self._skeleton.spheres, 0]
        feet = range(len(robot.soles))
        self._spheres = np.array([self._spheres_of(foot) for foot in feet])

    def _spheres_of(self, foot: int) -> np.ndarray:
        """Their indices among all the soles' spheres, repeated up to four."""
        own = np.flatnonzero(self._skeleton.foot_of_sphere == foot)
        return np.resize(own, max(len(sole.radii) for sole in self._robot.soles))

    def vary(self, key: jax.Array, amount: float) -> Variation:
        robot = self._robot
        masses = self._skeleton.model.body_mass
        sizes = [len(masses), 1, 3, 1, len(self._dofs), len(self._dofs), 1]
        draws = amount * jax.random.uniform(key, (sum(sizes),), minval=-1)
        links, payload, centre, friction, stiffness, damping, delay = jnp.split(
            draws, np.cumsum(sizes[:-1])
        )
        most_payload = min(_PAYLOAD * robot.scene.mass, 0.3 * masses[self._trunk])
        body_mass = masses * (1 + _LINK_MASS * links)
        return Variation(
            body_mass=body_mass.at[self._trunk].add(most_payload * payload[0]),
            centre_shift=_CENTRE_SHIFT * robot.leg_length * centre,
            friction=1 + _FRICTION * friction[0],
            stiffness=1 + _GAINS * stiffness,
            damping=1 + _GAINS * damping,
            delay=_LONGEST_DELAY * abs(delay[0]),
        )

    def soles(self, physics: Physics) -> jax.Array:
        """The lowest point of each sphere of each foot, as [foot, sphere, 3]."""
        data = mjx.kinematics(self._model, self._data(physics))
        centres = data.geom_xpos[self._skeleton.spheres]
        return centres.at[:, 2].add(-self._radii)[self._spheres]

    def ground_height(self, points: jax.Array) -> jax.Array:
        """Under each of [..., 3] points."""
        floor = jnp.full(points.shape[:-1], self._robot.scene.floor_height)
        if self._terrain is None:
            return floor
        return floor + self._terrain.under(points.reshape(-1, 3))[0].reshape(floor.shape)

    def step(
        self, physics: Physics, targets: jax.Array, last_targets: jax.Array, variation: Variation
    ) -> Physics:
        """One control period."""
        model = self._varied_model(variation)
        motors = self._motors
        stiffness = motors.stiffness * variation.stiffness
        damping = motors.damping * variation.damping
        data = self._on_its_ground(self._data(physics), physics)

        def substep(index: jax.Array, carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
            qpos, qvel, warmstart = carry
            arrived = (index + 1 - variation.delay * self._substeps).clip(0, 1)
            target = last_targets + arrived * (targets - last_targets)
            torque = stiffness * (target - qpos[self._places]) - damping * qvel[self._dofs]
            forces = jnp.zeros_like(qvel).at[self._dofs].set(self.limited(torque))
            before = data.replace(qpos=qpos, qvel=qvel, qacc_warmstart=warmstart)
            after = mjx.step(model, before.replace(qfrc_applied=forces))
            return after.qpos, after.qvel, after.qacc_warmstart

        carry = data.qpos, data.qvel, data.qacc_warmstart
        qpos, qvel, warmstart = jax.lax.fori_loop(0, self._substeps, substep, carry)
        return physics._replace(
            qpos=physics.qpos.at[self._skeleton.places].set(qpos),
            qvel=physics.qvel.at[self._skeleton.dofs].set(qvel),
            qacc_warmstart=physics.qacc_warmstart.at[self._skeleton.dofs].set(warmstart),
        )

    def limited(self, torque: jax.typing.ArrayLike) -> jax.Array:
        most = np.minimum(self._motors.max_torque, 1e9)
        return jnp.clip(torque, -most, most)

    def _data(self, physics: Physics) -> mjx.Data:
        return mjx.make_data(self._skeleton.model, impl="jax").replace(
            qpos=physics.qpos[self._skeleton.places],
            qvel=physics.qvel[self._skeleton.dofs],
            qacc_warmstart=physics.qacc_warmstart[self._skeleton.dofs],
        )

    def _varied_model(self, variation: Variation) -> mjx.Model:
        model = self._model
        return model.replace(
            body_mass=variation.body_mass,
            body_ipos=model.body_ipos.at[self._trunk].add(variation.centre_shift),
            pair_friction=model.pair_friction * variation.friction,
        )

    def _on_its_ground(self, data: mjx.Data, physics: Physics) -> mjx.Data:
        """Lays each foot's plane along the ground under it, for one control period."""
        if self._terrain is None:
            return data.replace(
                mocap_pos=data.mocap_pos.at[:, 2].set(self._robot.scene.floor_height)
            )
        feet = self.soles(physics).mean(1)
        slope_x, slope_y = self._terrain.under(feet)[1].T
        steepness = jnp.sqrt(1 + slope_x**2 + slope_y**2)
        turns = jnp.stack([1 + steepness, slope_y, -slope_x, jnp.zeros_like(slope_x)], axis=1)
        return data.replace(
            mocap_pos=feet.at[:, 2].set(self.ground_height(feet)),
            mocap_quat=turns / jnp.linalg.norm(turns, axis=1, keepdims=True),
        )
