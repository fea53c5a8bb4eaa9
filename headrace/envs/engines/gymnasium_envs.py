"""A batch of Gymnasium envs, stepped one by one in Python."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.envs.api import MAX_MAGNITUDE, StepResult
from headrace.envs.tasks.gymnasium_task import CheckedEnv, GymnasiumTask
from headrace.policies.curriculum import Stage
from headrace.policies.spaces import Obs


class GymnasiumEnvs:
    """Implements `Envs` with a list of Gymnasium envs, whose state it cannot see."""

    def __init__(self, task: GymnasiumTask, count: int) -> None:
        self._task = task
        self._envs = [CheckedEnv(task) for _ in range(count)]
        shapes = task.spec.obs
        self._obs = {key: np.zeros((count, *shapes[key]), np.float32) for key in shapes}

    def observe(self) -> Obs:
        return {key: batch.copy() for key, batch in self._obs.items()}

    def set_curriculum(self, stage: Stage) -> None:
        raise NotImplementedError("a Gymnasium env has no curriculum")

    def reset(
        self, which: NDArray[np.intp], rng: np.random.Generator, keep_info: bool = False
    ) -> None:
        with self._task.calling_env():
            for index in which.tolist():
                obs = self._envs[index].reset(seed=int(rng.integers(2**32)))[0]
                self._store_obs(index, obs)

    def step(self, actions: NDArray[np.float32]) -> StepResult:
        """An env whose observation is already unusable is not stepped, and its step is bad."""
        task = self._task
        count = len(self._envs)
        env_actions = task.actions.for_env(actions)
        rewards = np.zeros(count, np.float32)
        terminated = np.zeros(count, bool)
        truncated = np.zeros(count, bool)
        was_usable = self._has_usable_obs()
        with task.calling_env():
            for n in np.flatnonzero(was_usable).tolist():
                for _ in range(task.action_repeat):
                    obs, reward, has_ended, is_cut, _ = self._envs[n].step(env_actions[n])
                    rewards[n] += reward
                    if has_ended or is_cut:
                        terminated[n] = has_ended
                        truncated[n] = is_cut
                        break
                self._store_obs(n, obs)
        bad = ~(was_usable & self._has_usable_obs() & (abs(rewards) < MAX_MAGNITUDE))
        no_metrics = np.zeros((count, 0), np.float32)
        return StepResult(rewards, terminated, truncated & ~terminated, bad, no_metrics)

    def state_arrays(self) -> list[NDArray[Any]]:
        return []

    def before_step(self, env: int) -> list[NDArray[Any]]:
        return []

    def close(self) -> None:
        for checked in self._envs:
            self._task.close_env(checked.env)

    def _store_obs(self, index: int, obs: Any) -> None:
        for part in self._task.obs_parts:
            self._obs[part.key][index] = self._envs[index].array(obs, part)

    def _has_usable_obs(self) -> NDArray[np.bool_]:
        """For each env, whether its observation is free of NaN and huge numbers."""
        parts = [(abs(x) < MAX_MAGNITUDE).reshape(len(x), -1).all(1) for x in self._obs.values()]
        return np.all(parts, axis=0)
