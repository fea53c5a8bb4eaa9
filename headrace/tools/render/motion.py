"""Plays a policy in a Brax or Playground env, and keeps the poses of a typical episode."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import mujoco
import numpy as np
from numpy.typing import NDArray

from headrace.core import seeds
from headrace.core.errors import BadInput
from headrace.envs.api import StepResult, ended
from headrace.envs.engines.engine import Engine
from headrace.envs.engines.lane_envs import LaneEnvs
from headrace.envs.tasks.jax_task import Episode, Task
from headrace.lanes import frames
from headrace.policies.policy import Policy

EPISODES = 15  # one alone may be a freak: a quarter of Ant's starts end within five steps

# MuJoCo's name for each part of a pose, and the names that a physics state may have for it.
_PARTS = {"qpos": ("qpos", "q"), "mocap_pos": ("mocap_pos",), "mocap_quat": ("mocap_quat",)}
_SEEN_FIELDS = ("geom_size", "geom_pos", "geom_quat", "body_pos", "body_quat", "jnt_pos", "qpos0")

Pose = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Motion:
    model: Any  # an MjModel of its own, with the episode's random sizes and places
    poses: list[Pose]  # at the start, and after each step
    score: float

    def posed(self, stride: int = 1) -> Iterator[Any]:
        """One MjData, moved to each pose in turn."""
        data = mujoco.MjData(self.model)
        for pose in self.poses[::stride]:
            for name, value in pose.items():
                getattr(data, name)[:] = value
            mujoco.mj_fwdKinematics(self.model, data)
            yield data


def _pose(episodes: Episode) -> dict[str, Any]:
    """The parts that the step reads. Training's kernels keep no others, and so they serve here."""
    physics = getattr(episodes.state, "pipeline_state", getattr(episodes.state, "data", None))
    return {
        part: value
        for part, names in _PARTS.items()
        for name in reversed(names)
        if (value := getattr(physics, name, None)) is not None
    }


def model_of(task: Task, name: str) -> Any:
    env = task.env
    model = getattr(env, "mj_model", None) or getattr(getattr(env, "sys", None), "mj_model", None)
    if model is None or "qpos" not in _pose(task.reset.result):
        raise BadInput(
            f"env: {name} has nothing to draw. It needs a MuJoCo model in `sys` or `mj_model`, and "
            "a step that reads joint positions from `pipeline_state` or `data`."
        )
    return model


class _OnLanes:
    def __init__(self, task: Task, envs: LaneEnvs, rng: np.random.Generator) -> None:
        self._leaves, self._tree = task.reset.outputs, jax.tree.structure(task.reset.result)
        self._envs, self.step = envs, envs.step
        envs.reset(np.arange(EPISODES), rng)

    def episodes(self) -> Episode:
        return jax.tree.unflatten(
            self._tree, frames.from_words(self._leaves, self._envs.episodes())
        )


class _OnXla:
    def __init__(self, task: Task, rng: np.random.Generator) -> None:
        self._step = jax.jit(jax.vmap(task.step))
        self._episodes = jax.jit(jax.vmap(task.reset))(seeds.keys(rng, EPISODES))

    def step(self, actions: NDArray[np.float32]) -> StepResult:
        self._episodes, outcome = self._step(self._episodes, actions)
        return jax.device_get(outcome)

    def episodes(self) -> Episode:
        return self._episodes


def play(
    task: Task, model: Any, engine: Engine, policy: Policy, rng: np.random.Generator, steps: int
) -> Motion:
    """The episode with the median return, up to its end or to `steps`."""
    envs: _OnLanes | _OnXla
    if engine.build is None:
        envs = _OnXla(task, rng)
    else:
        envs = _OnLanes(task, LaneEnvs(engine.build, task.spec, EPISODES), rng)
    first = now = envs.episodes()
    poses = [jax.tree.map(np.array, _pose(now))]
    going, returns, lengths = np.ones(EPISODES, bool), np.zeros(EPISODES), np.zeros(EPISODES, int)
    carry = policy.spec.initial_carry(EPISODES)
    while going.any() and len(poses) <= steps:
        with np.errstate(all="ignore"):  # an env that has ended runs on, perhaps to NaN
            obs = jax.tree.map(np.asarray, now.obs)
            actions, carry = policy.spec.step(policy.arrays, obs, carry)
        outcome, now = envs.step(actions), envs.episodes()
        poses.append(jax.tree.map(np.array, _pose(now)))
        counts = going & ~outcome.bad
        returns += np.where(counts, outcome.reward, 0)
        lengths += counts
        going &= ~ended(outcome)

    n = np.argsort(returns, kind="stable")[EPISODES // 2]
    model = copy.copy(model)
    for field in _SEEN_FIELDS:
        if (drawn := first.model.get(f".{field}")) is not None:
            getattr(model, field)[:] = drawn[n]
    kept = [{name: value[n] for name, value in pose.items()} for pose in poses[: lengths[n] + 1]]
    return Motion(model, kept, float(returns[n]))
