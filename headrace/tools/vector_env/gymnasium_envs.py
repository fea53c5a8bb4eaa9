"""A vector env of Gymnasium envs: Gymnasium's own, with a task's actions and episode rules."""

from functools import partial
from typing import Any, cast

import numpy as np
from gymnasium import Wrapper, spaces
from gymnasium.vector import SyncVectorEnv
from gymnasium.vector.utils import batch_space, create_empty_array, iterate
from numpy.typing import ArrayLike, NDArray

from headrace.envs.api import MAX_MAGNITUDE
from headrace.envs.tasks.gymnasium_task import CheckedEnv, GymnasiumTask
from headrace.tools.vector_env.arguments import Flags, Info, Seed, action_batch, reset_mask


class GymnasiumVectorEnv(SyncVectorEnv):
    """A `SyncVectorEnv` that takes the actions of a `Box` in [-1, 1].

    It runs in the user's program, so `sys.exit` in an env or a signal handler ends that program.
    """

    def __init__(self, task: GymnasiumTask, count: int) -> None:
        super().__init__([partial(_Slot, task)] * count)
        if not task.actions.choices:
            self.single_action_space = spaces.Box(-1, 1, task.actions.space.shape)
            self.action_space = batch_space(self.single_action_space, count)
        self._task = task
        self._has_started = False

    def reset(self, *, seed: Seed = None, options: Info | None = None) -> tuple[Any, Info]:
        reset_mask(options, self.num_envs, self._has_started)
        with self._task.calling_env(may_exit=True):
            result = super().reset(seed=cast(Any, seed), options=options)
        self._has_started = True
        return result

    def step(self, actions: ArrayLike) -> tuple[Any, NDArray[np.float64], Flags, Flags, Info]:
        batch = action_batch(actions, self.action_space, self._has_started)
        env_actions = self._env_actions(batch)
        with self._task.calling_env(may_exit=True):
            return super().step(env_actions)

    def _env_actions(self, batch: NDArray[np.float64]) -> ArrayLike:
        actions = self._task.actions
        if not actions.choices:
            return actions.for_env(batch.reshape(self.num_envs, -1).clip(-1, 1))
        is_choice = (actions.low <= batch) & (batch <= actions.high)
        if not np.all(is_choice | self._autoreset_envs):  # a reset ignores its action
            raise ValueError(
                f"actions must lie in {actions.space}, from {actions.low[0]} to "
                f"{actions.high[0]}, and they are {batch}"
            )
        return batch.round().astype(actions.space.dtype)


class _Slot(Wrapper):
    """One env of the batch. It repeats actions, and ends an episode at a bad step."""

    def __init__(self, task: GymnasiumTask) -> None:
        self._checked = CheckedEnv(task)
        super().__init__(self._checked.env)
        self.metadata = dict(self.env.metadata)  # Gymnasium 1.1 writes to it
        self.observation_space = task.observation_space
        self._task = task
        self._has_usable_obs = False

    def reset(self, **keywords: Any) -> tuple[Any, Info]:
        obs, info = self._checked.reset(**keywords)
        self._has_usable_obs = self._is_usable(obs)
        return obs, info or {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        """As in training, an env whose observation is already unusable is not stepped."""
        if not self._has_usable_obs:
            return self._bad_step({})
        total = 0.0
        for _ in range(self._task.action_repeat):
            obs, reward, terminated, truncated, info = self._checked.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        if self._checked.was_cut and self._task.has_default_length:
            self._task.warn_once(
                f"An episode was cut at {self._task.episode_length:,} steps, since "
                f"{self._task.owner} has no TimeLimit. Set episode_length for another length."
            )
        if not (self._is_usable(obs) and abs(total) < MAX_MAGNITUDE):
            return self._bad_step(info or {})
        return obs, total, terminated, truncated, info or {}

    def close(self) -> None:
        self._task.close_env(self.env)

    def _is_usable(self, obs: Any) -> bool:
        arrays = [self._checked.array(obs, part) for part in self._task.obs_parts]
        return all((abs(np.asarray(x, np.float64)) < MAX_MAGNITUDE).all() for x in arrays)

    def _bad_step(self, info: Info) -> tuple[Any, float, bool, bool, Info]:
        space = self.observation_space
        (zeros,) = iterate(batch_space(space, 1), create_empty_array(space, 1))
        return zeros, 0.0, False, True, info | {"bad_step": True}
