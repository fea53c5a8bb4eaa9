"""Plays a policy in a Brax or Playground env, and keeps the poses of a typical episode."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass

import mujoco
import numpy as np
from numpy.typing import NDArray

from headrace.core.errors import BadInput
from headrace.envs.api import Array, EngineKind, ended
from headrace.envs.engines.engine import Engine
from headrace.envs.loading import open_envs
from headrace.envs.tasks.env_state import physics
from headrace.envs.tasks.jax_task import Episode, JaxTask
from headrace.policies.policy import Policy

EPISODES = 15  # one alone may be untypical: a quarter of Ant's starts end within five steps

# MuJoCo's name for each part of a pose, and the names that a physics state may have for it.
_POSE_PARTS = {"qpos": ("qpos", "q"), "mocap_pos": ("mocap_pos",), "mocap_quat": ("mocap_quat",)}
# The fields of a model that show in a picture, if domain randomisation changes them.
_VISIBLE_FIELDS = (
    "geom_size",
    "geom_pos",
    "geom_quat",
    "body_pos",
    "body_quat",
    "jnt_pos",
    "jnt_axis",
    "qpos0",
    "geom_rgba",
    "mat_rgba",
    "site_pos",
    "site_quat",
    "site_size",
    "hfield_data",
)

Pose = dict[str, NDArray[np.floating]]  # by MuJoCo's names


@dataclass(frozen=True)
class Motion:
    """One episode, as a model and the poses that it went through."""

    model: mujoco.MjModel  # a copy, with the episode's random sizes and places
    poses: list[Pose]  # at the start, and after each step
    score: float  # the episode's return, over the steps shown
    bad_episodes: int = 0  # of those played. It is one of them only if all were bad

    def posed(self, stride: int = 1) -> Iterator[mujoco.MjData]:
        """Yields one MjData again and again, moved to every `stride`th pose."""
        data = mujoco.MjData(self.model)
        for pose in self.poses[::stride]:
            for name, value in pose.items():
                getattr(data, name)[:] = value
            mujoco.mj_fwdKinematics(self.model, data)
            yield data


def _pose(episodes: Episode) -> Pose:
    """The parts of the pose that the episodes hold."""
    state = physics(episodes.state)
    pose = {}
    for part, names in _POSE_PARTS.items():
        for name in names:
            value = getattr(state, name, None)
            if value is not None:
                pose[part] = value
                break
    return pose


def _visible_model_fields(episodes: Episode) -> dict[str, Array]:
    """The randomised fields that show in a picture, by MuJoCo's names."""
    randomised = {field: episodes.model.get(f".{field}") for field in _VISIBLE_FIELDS}
    return {field: values for field, values in randomised.items() if values is not None}


def _visible(episodes: Episode) -> tuple[Pose, dict[str, Array]]:
    return _pose(episodes), _visible_model_fields(episodes)


def _copy_of(pose: Pose) -> Pose:
    """A view would keep the whole state of the envs alive."""
    return {part: np.array(value) for part, value in pose.items()}


def model_of(task: JaxTask, env_name: str) -> mujoco.MjModel:
    """The task's MuJoCo model. Raises `BadInput` if its episodes cannot be drawn."""
    if task.mj_model is None or "qpos" not in _pose(task.whole):
        raise BadInput(
            f"env: {env_name} has nothing to draw. It needs a MuJoCo model in `sys` or `mj_model`, "
            "and joint positions in its state's `pipeline_state` or `data`."
        )
    return task.mj_model


def _randomised_model(model: mujoco.MjModel, episodes: Episode, env: int) -> mujoco.MjModel:
    """A copy of the model that looks as it did in this env."""
    own = copy.copy(model)
    for field, values in _visible_model_fields(episodes).items():
        getattr(own, field)[:] = values[env]
    # MuJoCo ignores the offset of a geom or a site that had none when the model was compiled.
    own.geom_sameframe[:] = mujoco.mjtSameFrame.mjSAMEFRAME_NONE
    own.site_sameframe[:] = mujoco.mjtSameFrame.mjSAMEFRAME_NONE
    return own


def play(
    task: JaxTask,
    model: mujoco.MjModel,
    engine: Engine,
    policy: Policy,
    rng: np.random.Generator,
    steps: int,
) -> Motion:
    """Plays `EPISODES` episodes for up to `steps` steps, and keeps the one of median return.

    Training drops what no step reads, such as a target's place that each step sets afresh. If any
    of that is visible, the episodes are played with it on XLA.
    """
    if fuller_task := task.also_keeping(_visible):
        task = fuller_task
        engine = Engine(EngineKind.XLA)
    envs = open_envs(task, engine, EPISODES)
    envs.reset(np.arange(EPISODES), rng)
    starts = task.episode_from(envs.state_arrays())
    poses = [_copy_of(_pose(starts))]
    carry = policy.spec.initial_carry(EPISODES)
    playing = np.ones(EPISODES, bool)
    returns = np.zeros(EPISODES)
    lengths = np.zeros(EPISODES, int)
    bad = np.zeros(EPISODES, bool)
    while playing.any() and len(poses) <= steps:
        with np.errstate(all="ignore"):  # an env whose episode has ended runs on, perhaps to NaN
            actions, carry = policy.spec.step(policy.arrays, envs.observe(), carry)
        result = envs.step(actions)
        poses.append(_copy_of(_pose(task.episode_from(envs.state_arrays()))))
        counted = playing & ~result.bad
        returns += np.where(counted, result.reward, 0)
        lengths += counted
        bad |= playing & result.bad
        playing &= ~ended(result)

    median = _median_episode(returns, bad)
    median_poses = [
        {part: values[median] for part, values in pose.items()}
        for pose in poses[: lengths[median] + 1]
    ]
    own_model = _randomised_model(model, starts, median)
    return Motion(own_model, median_poses, float(returns[median]), int(bad.sum()))


def _median_episode(returns: NDArray[np.float64], bad: NDArray[np.bool_]) -> int:
    """The index of the median return. Bad episodes are left out, unless there are no others."""
    candidates = np.arange(len(bad)) if bad.all() else np.flatnonzero(~bad)
    ranked = candidates[np.argsort(returns[candidates], kind="stable")]
    return int(ranked[len(ranked) // 2])
