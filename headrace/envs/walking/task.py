"""`Walk`: a legged robot, given as a file, follows commands to walk and to turn."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from brax import math
from brax.envs.base import Env, State

from headrace.core.errors import suggestion
from headrace.envs.walking.c_physics import CPhysics
from headrace.envs.walking.model.motors import configure
from headrace.envs.walking.model.options import Options, Unfit
from headrace.envs.walking.model.robot import derive_robot
from headrace.envs.walking.observations import Observer
from headrace.envs.walking.physics import Physics, SkeletonPhysics
from headrace.envs.walking.rewards import WEIGHTS, Rewards, Step, turning_error, velocity_error
from headrace.envs.walking.terrain import Terrain

_COMMAND_SECONDS = 5.0
_SHARE_STANDING = 0.1  # of the commands
_SECONDS_BETWEEN_PUSHES = 4.0  # on average
_PUSH = 0.2  # the largest change of speed along x and along y, in sqrt(gravity * leg length)
_START_SPREAD = 0.1  # of the action scale
_FALLEN_TILT = 0.5  # its cosine
_FALLEN_HEIGHT = 0.4  # of the leg's length, below the standing height


class Walk(Env):
    """A walking task that is derived from an MJCF or URDF file. docs/walking.md has its keywords.

    A subclass may replace `reward_terms`, and give `weights` the weights of any new terms.
    """

    backend = "mjx"
    weights: dict[str, float] = {}  # noqa: RUF012  # these go over the defaults

    def __init__(self, model: str | os.PathLike[str], **keywords: Any) -> None:
        self._options = options = Options.parse(keywords)
        self._robot = robot = derive_robot(Path(model).expanduser(), options)
        self._terrain = Terrain.rough(robot.leg_length) if options.terrain == "rough" else None
        self._skeleton = SkeletonPhysics(robot, self._terrain)
        self._c_physics: CPhysics | None = None
        self._rewards = Rewards(robot)
        self._observer = Observer(robot, options.noise)
        self._motors = robot.motors
        self._places = robot.scene.model.jnt_qposadr[self._motors.joints]
        self._dofs = robot.scene.model.jnt_dofadr[self._motors.joints]
        self._root = robot.skeleton.places[:7]
        self._root_dofs = robot.skeleton.dofs[:6]
        self._pose = robot.angles(self._motors)
        self.dt = robot.control_period
        self.mirror = self._observer.mirror if robot.mirror else None

    def reward_terms(self, step: Step) -> dict[str, jax.Array]:
        """Each term of the reward by its name, before its weight."""
        return self._rewards.terms(step)

    @property
    def action_size(self) -> int:
        return len(self._pose)

    @property
    def observation_size(self) -> dict[str, tuple[int, ...]]:
        shapes = jax.eval_shape(self.reset, jax.random.PRNGKey(0)).obs
        return {key: value.shape for key, value in shapes.items()}

    @cached_property
    def mj_model(self) -> mujoco.MjModel:
        """The user's whole model, on the ground that it trains on."""
        scene = self._robot.scene
        if self._terrain is None:
            return scene.model
        spec = scene.spec.copy()
        self._terrain.add_to(spec, scene.floor_height)
        model = spec.compile()
        configure(model, self._robot.own_motors, self._robot.standing.motors)
        return model

    def reset(self, rng: jax.Array) -> State:
        rng, start_key, variation_key, command_key, phase_key, noise_key = jax.random.split(rng, 6)
        physics = self._start(start_key)
        amount = 0.0 if self._c_physics else self._options.randomize
        info: dict[str, Any] = {
            "rng": rng,
            "variation": self._skeleton.vary(variation_key, amount),
            "command": self._command(command_key),
            "command_age": jnp.int32(0),
            "phase": jax.random.uniform(phase_key),
            "action": jnp.zeros(self.action_size),
            "soles": self._skeleton.soles(physics),
        }
        step = self._measure(physics, info, info)
        obs = self._observer.observe(step, info["phase"], info["variation"], noise_key)
        metrics = jax.tree.map(jnp.zeros_like, self._metrics(step, self._weighted_terms(step)))
        return State(physics, obs, jnp.zeros(()), jnp.zeros(()), metrics, info)

    def step(self, state: State, action: jax.Array) -> State:
        before = state.info
        rng, push_key, command_key, noise_key = jax.random.split(before["rng"], 4)
        targets = self._targets(action)
        if self._c_physics:
            physics = self._c_physics.step(state.pipeline_state, targets)
        else:
            physics = self._pushed(state.pipeline_state, push_key)
            last_targets = self._targets(before["action"])
            physics = self._skeleton.step(physics, targets, last_targets, before["variation"])
        info = before | {
            "rng": rng,
            "phase": (before["phase"] + self.dt / self._robot.gait_period) % 1,
            "action": action,
            "soles": self._skeleton.soles(physics),
        }
        step = self._measure(physics, info, before)
        rewards = self._weighted_terms(step)

        age = (before["command_age"] + 1) % round(_COMMAND_SECONDS / self.dt)
        command = jnp.where(age == 0, self._command(command_key), step.command)
        seen = step._replace(command=command)
        return state.replace(
            pipeline_state=physics,
            obs=self._observer.observe(seen, info["phase"], info["variation"], noise_key),
            reward=jnp.maximum(sum(rewards.values()), 0) * self.dt,
            done=self._has_fallen(step, physics).astype(jnp.float32),
            metrics=state.metrics | self._metrics(step, rewards),
            info=info | {"command": command, "command_age": age},
        )

    def _start(self, key: jax.Array) -> Physics:
        robot = self._robot
        model = robot.scene.model
        draws = jax.random.uniform(key, (self.action_size + 2,), minval=-1)
        qpos = jnp.float32(robot.stance.qpos)
        qpos = qpos.at[self._places].add(_START_SPREAD * robot.action_scale * draws[2:])
        if self._terrain:
            qpos = qpos.at[self._root[:2]].set(self._terrain.radius / 2 * draws[:2])
        still = jnp.zeros(model.nv)
        physics = Physics(qpos, still, still, jnp.zeros(model.na), jnp.bool(False))
        soles = self._skeleton.soles(physics)
        clearance = (soles[..., 2] - self._skeleton.ground_height(soles)).min()
        physics = physics._replace(qpos=qpos.at[self._root[2]].add(-clearance))
        return self._c_physics.placed(physics) if self._c_physics else physics

    def _command(self, key: jax.Array) -> jax.Array:
        draws = jax.random.uniform(key, (4,), minval=-1)
        return jnp.where(abs(draws[3]) < _SHARE_STANDING, 0, draws[:3] * self._robot.top_speeds)

    def _targets(self, action: jax.Array) -> jax.Array:
        targets = action * self._robot.action_scale + self._pose
        return targets.clip(
            self._motors.target_low.clip(-1e9), self._motors.target_high.clip(max=1e9)
        )

    def _pushed(self, physics: Physics, key: jax.Array) -> Physics:
        draws = jax.random.uniform(key, (3,), minval=-1)
        is_pushed = abs(draws[2]) < self.dt / _SECONDS_BETWEEN_PUSHES
        largest = (
            self._options.pushes * _PUSH * np.sqrt(self._robot.gravity * self._robot.leg_length)
        )
        qvel = physics.qvel.at[self._root_dofs[:2]].add(is_pushed * largest * draws[:2])
        return physics._replace(qvel=qvel)

    def _measure(self, physics: Physics, info: dict[str, Any], before: dict[str, Any]) -> Step:
        robot = self._robot
        position, attitude = jnp.split(physics.qpos[self._root], [3])
        velocity, spin = jnp.split(physics.qvel[self._root_dofs], [3])
        upright = robot.upright.as_matrix().round(9)

        def in_base_frame(vector: jax.Array) -> jax.Array:
            return upright @ math.inv_rotate(vector, attitude)

        soles = info["soles"]
        ground = self._skeleton.ground_height(soles)
        angles = physics.qpos[self._places]
        speeds = physics.qvel[self._dofs]
        torques = self._motors.stiffness * (self._targets(info["action"]) - angles)
        beat = jnp.sin(2 * jnp.pi * info["phase"]) * (1 - 2 * robot.gait_groups)
        slides = (soles - before["soles"]).mean(1)[:, :2]
        return Step(
            command=info["command"],
            velocity=in_base_frame(velocity),
            angular_velocity=upright @ spin,
            gravity=in_base_frame(jnp.float32([0, 0, -1])),
            height=position[2] - ground.mean(),
            joint_positions=angles - self._pose,
            joint_velocities=speeds,
            torques=self._skeleton.limited(torques - self._motors.damping * speeds),
            action=info["action"],
            last_action=before["action"],
            foot_positions=jax.vmap(in_base_frame)(soles.mean(1) - position),
            foot_heights=(soles[..., 2] - ground).min(1),
            foot_speeds=jnp.linalg.norm(slides, axis=1) / self.dt,
            swing=info["command"].any() * beat.clip(0),
        )

    def _weighted_terms(self, step: Step) -> dict[str, jax.Array]:
        terms = self.reward_terms(step)
        given = type(self).weights | self._options.weights
        for name in given.keys() - terms.keys():
            hint = suggestion(name, terms) or f" It has {', '.join(terms)}."
            raise Unfit(f"weights: the reward has no term {name!r}.{hint}")
        weights = WEIGHTS | given
        for name in terms.keys() - weights.keys():
            raise Unfit(f"the reward's term {name!r} has no weight. Give it one in `weights`.")
        return {name: weights[name] * term for name, term in terms.items()}

    def _metrics(self, step: Step, rewards: dict[str, jax.Array]) -> dict[str, jax.Array]:
        return {
            "velocity_error": velocity_error(step),
            "turning_error": turning_error(step),
            **{f"reward/{name}": reward for name, reward in rewards.items()},
        }

    def _has_fallen(self, step: Step, physics: Physics) -> jax.Array:
        lowest = self._robot.height - _FALLEN_HEIGHT * self._robot.leg_length
        return (-step.gravity[2] < _FALLEN_TILT) | (step.height < lowest) | physics.is_grounded
