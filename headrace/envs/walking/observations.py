"""What a walking policy and its critic see, and what the mirror does to that."""

from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from headrace.envs.robots import bilateral
from headrace.envs.walking.model.robot import Robot
from headrace.envs.walking.physics import Variation
from headrace.envs.walking.rewards import Step
from headrace.policies.spaces import Obs
from headrace.policies.symmetry import Reflection


class Part(NamedTuple):
    name: str
    size: int
    noise: float  # the most, either way


def layout(robot: Robot) -> list[Part]:
    """The policy's observation, in order. A real robot can measure all of it."""
    joints = len(robot.driven)
    return [
        Part("angular_velocity", 3, 0.15),
        Part("gravity", 3, 0.03),
        Part("command", 3, 0.0),
        Part("clock", 2, 0.0),
        Part("joint_positions", joints, 0.01),
        Part("joint_velocities", joints, 0.5),
        Part("last_action", joints, 0.0),
    ]


class Observer:
    def __init__(self, robot: Robot, noise: float) -> None:
        self._robot = robot
        self._layout = layout(robot)
        sizes = [part.size for part in self._layout]
        amplitudes = np.repeat([part.noise for part in self._layout], sizes)
        self._noisy = np.flatnonzero(amplitudes)
        self._amplitudes = noise * amplitudes[self._noisy]

    def observe(self, step: Step, phase: jax.Array, variation: Variation, key: jax.Array) -> Obs:
        """The critic sees both keys."""
        angle = 2 * jnp.pi * phase
        clock = step.command.any() * jnp.stack([jnp.sin(angle), jnp.cos(angle)])
        parts = step._asdict() | {"clock": clock, "last_action": step.action}
        state = jnp.concatenate([parts[part.name] for part in self._layout])
        noise = self._amplitudes * jax.random.uniform(key, self._noisy.shape, minval=-1)
        scalars = [step.height, variation.friction, variation.delay, variation.body_mass.sum()]
        privileged = [step.velocity, step.angular_velocity, jnp.stack(scalars), step.foot_heights]
        return {
            "state": state.at[self._noisy].add(noise),
            "privileged_state": jnp.concatenate(privileged),
        }

    def mirror(self, obs: Obs, action: jax.Array) -> tuple[Obs, jax.Array]:
        assert self._robot.mirror is not None
        joints, feet = self._robot.mirror
        groups = self._robot.gait_groups
        clock_sign = 1.0 if (feet(groups) == groups).all() else -1.0  # half a period on
        clock = Reflection((0, 1), (clock_sign,) * 2, (0.0,) * 2)
        state = [bilateral.SPIN, bilateral.VECTOR, bilateral.COMMAND, clock, joints, joints, joints]
        privileged = [bilateral.VECTOR, bilateral.SPIN, Reflection.permuting(range(4)), feet]
        mirrored = {
            key: reduce(Reflection.followed_by, parts)(obs[key])
            for key, parts in (("state", state), ("privileged_state", privileged))
        }
        return mirrored, joints(action)
