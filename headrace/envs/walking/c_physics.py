"""Steps the user's own model in C MuJoCo, as a callback from the traced task."""

import jax
import mujoco
import numpy as np
from numpy.typing import NDArray

from headrace.envs.walking.model.motors import drive
from headrace.envs.walking.model.robot import Robot
from headrace.envs.walking.model.standing import clear_of_ground
from headrace.envs.walking.physics import Physics


class CPhysics:
    """All of an env's state passes through each call, so one `MjData` serves every env."""

    def __init__(self, robot: Robot, model: mujoco.MjModel) -> None:
        self._robot = robot
        self._model = model
        self._data = mujoco.MjData(model)
        self._steps = round(robot.control_period / model.opt.timestep)
        self._pose = robot.angles(robot.standing.motors)
        self._is_trunk = model.body_weldid[model.geom_bodyid] == robot.scene.trunk
        self._is_world = model.body_weldid[model.geom_bodyid] == 0

    def placed(self, physics: Physics) -> Physics:
        """A start, lifted out of whatever the user's scene has there."""
        return jax.pure_callback(self._place, physics, physics, vmap_method="sequential")

    def step(self, physics: Physics, targets: jax.Array) -> Physics:
        """One control period."""
        return jax.pure_callback(self._step, physics, physics, targets, vmap_method="sequential")

    def _place(self, physics: Physics) -> Physics:
        self._load(physics)
        clear_of_ground(self._model, self._data, self._robot.scene)
        return self._saved()

    def _step(self, physics: Physics, targets: NDArray[np.float32]) -> Physics:
        self._load(physics)
        every_target = self._pose.copy()
        every_target[self._robot.driven] = targets
        drive(self._model, self._data, self._robot.standing.motors, every_target, self._steps)
        if self._data.warning[mujoco.mjtWarning.mjWARN_BADQACC].number:
            self._data.warning[mujoco.mjtWarning.mjWARN_BADQACC].number = 0
            self._data.qvel = np.nan  # MuJoCo has put the robot back at its start
        return self._saved()

    def _load(self, physics: Physics) -> None:
        self._data.qpos = physics.qpos
        self._data.qvel = physics.qvel
        self._data.qacc_warmstart = physics.qacc_warmstart
        self._data.act = physics.act

    def _saved(self) -> Physics:
        data = self._data
        geoms = data.contact.geom[data.contact.dist < 0]
        is_grounded = (self._is_trunk[geoms].any(1) & self._is_world[geoms].any(1)).any()
        arrays = (data.qpos, data.qvel, data.qacc_warmstart, data.act)
        return Physics._make([*(each.astype(np.float32) for each in arrays), is_grounded])
