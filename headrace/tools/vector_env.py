"""`headrace.make_vec_env`: the simulator alone, as a Gymnasium `VectorEnv`."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from headrace.config.settings import Settings
from headrace.envs.api import ended
from headrace.envs.engines.table import ENGINES
from headrace.envs.loading import open_envs
from headrace.policies.spaces import STATE, EnvSpec, Obs, choice_to_action
from headrace.tools.simulator import prepare

UserObs = Obs | NDArray[np.float32]  # a dict only if the env gives one
Flags = NDArray[np.bool_]
Info = dict[str, Any]


class SimulatorVectorEnv(VectorEnv):
    """Presents a batch of envs on any engine through Gymnasium's vector interface.

    As in Gymnasium, the step after an episode's end resets that env, and ignores its action.
    """

    def __init__(self, settings: Settings) -> None:
        task, engine = prepare(settings)
        self.num_envs = settings.envs_per_actor
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "engine": engine.name}
        self.single_observation_space = _observation_space(task.spec)
        self.single_action_space = _action_space(task.spec)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._spec = task.spec
        self._envs = open_envs(task, engine, self.num_envs)
        self._can_step_after_end = ENGINES[engine.kind].can_step_after_end
        self._ended: Flags | None = None  # at the last step; None until the first reset

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[UserObs, Info]:
        if options:
            raise ValueError(f"reset takes no options, and was given {list(options)}")
        super().reset(seed=seed)
        self._envs.reset(np.arange(self.num_envs), self.np_random)
        self._ended = np.zeros(self.num_envs, bool)
        return self._user_obs(self._envs.observe()), {}

    def step(self, actions: ArrayLike) -> tuple[UserObs, NDArray[np.float32], Flags, Flags, Info]:
        if self._ended is None:
            raise RuntimeError("call reset before step")
        unit_actions = self._unit_actions(actions)
        # The whole batch is stepped, so the envs that restart are reset after it.
        restarting = np.flatnonzero(self._ended)
        if restarting.size and not self._can_step_after_end:
            self._envs.reset(restarting, self.np_random)
        result = self._envs.step(unit_actions)
        if restarting.size:
            self._envs.reset(restarting, self.np_random)

        live = ~self._ended
        bad = live & result.bad
        good = live & ~result.bad
        obs = self._envs.observe()
        for part in obs.values():
            part[bad] = 0
        info = {"bad_step": bad, "_bad_step": bad} if bad.any() else {}
        for name, values in zip(self._spec.metrics, result.metrics.T, strict=True):
            info |= {name: values, f"_{name}": good}  # Gymnasium's mask of the envs that have it
        self._ended = live & ended(result)
        terminated = good & result.terminated
        truncated = self._ended & ~terminated
        reward = np.where(good, result.reward, 0)
        return self._user_obs(obs), reward, terminated, truncated, info

    def close_extras(self, **_: Any) -> None:
        self._envs.close()

    def _unit_actions(self, actions: ArrayLike) -> NDArray[np.float32]:
        """A user's actions as the engines take them: [env, action], in [-1, 1]."""
        batch = np.asarray(actions, np.float32)
        if batch.shape != self.action_space.shape:
            raise ValueError(f"actions have shape {batch.shape}, not {self.action_space.shape}")
        if self._spec.choices:
            batch = choice_to_action(batch[:, None], self._spec.choices)
        return batch.clip(-1, 1)

    def _user_obs(self, obs: Obs) -> UserObs:
        return obs[STATE] if self._spec.plain_obs else obs


def _observation_space(spec: EnvSpec) -> Space:
    boxes: dict[str, Space] = {key: spaces.Box(-np.inf, np.inf, spec.obs[key]) for key in spec.obs}
    return boxes[STATE] if spec.plain_obs else spaces.Dict(boxes)


def _action_space(spec: EnvSpec) -> Space:
    if spec.choices:
        return spaces.Discrete(spec.choices)
    return spaces.Box(-1, 1, (spec.action_size,))
