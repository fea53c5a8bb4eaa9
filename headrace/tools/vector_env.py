"""`headrace.make_vec_env`: the simulator alone, as a Gymnasium `VectorEnv`."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from headrace.config.settings import Settings
from headrace.core.specs import STATE, Obs, choice_to_action
from headrace.envs.api import ended
from headrace.envs.loading import open_envs
from headrace.envs.tasks.gymnasium_task import GymnasiumEnvs
from headrace.tools.simulator import prepare


class SimulatorVectorEnv(VectorEnv):
    """As in Gymnasium, the step after an episode's end resets, and ignores its action."""

    def __init__(self, settings: Settings) -> None:
        task, engine = prepare(settings)
        self._spec, self.num_envs = task.spec, settings.envs_per_actor
        self._envs = open_envs(task, engine, self.num_envs)
        self._over: np.ndarray | None = None
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "engine": engine.name}
        boxes: dict[str, Any] = {
            k: spaces.Box(-np.inf, np.inf, s) for k, s in task.spec.obs.items()
        }
        self.single_observation_space = boxes[STATE] if task.spec.plain_obs else spaces.Dict(boxes)
        self.single_action_space = spaces.Box(-1, 1, (task.spec.action_size,))
        if task.spec.choices:
            self.single_action_space = spaces.Discrete(task.spec.choices)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def _shown(self, obs: Obs) -> Any:
        return obs[STATE] if self._spec.plain_obs else obs

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if options:
            raise ValueError(f"reset takes no options, and was given {list(options)}")
        super().reset(seed=seed)
        self._envs.reset(np.arange(self.num_envs), self.np_random)
        self._over = np.zeros(self.num_envs, bool)
        return self._shown(self._envs.observe()), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._over is None:
            raise RuntimeError("call reset before step")
        actions = np.asarray(actions, np.float32)
        if actions.shape != self.action_space.shape:
            raise ValueError(f"actions have shape {actions.shape}, not {self.action_space.shape}")
        if self._spec.choices:
            actions = choice_to_action(actions[:, None], self._spec.choices)
        restarting = np.flatnonzero(self._over)
        if restarting.size and isinstance(
            self._envs, GymnasiumEnvs
        ):  # it may not step past its end
            self._envs.reset(restarting, self.np_random)
        outcome = self._envs.step(actions.clip(-1, 1))
        if restarting.size:
            self._envs.reset(restarting, self.np_random)
        obs, live = self._envs.observe(), ~self._over
        bad, good = live & outcome.bad, live & ~outcome.bad
        for part in obs.values():
            part[bad] = 0
        info = {"bad_step": bad, "_bad_step": bad} if bad.any() else {}
        for name, values in zip(self._spec.metrics, outcome.metrics.T, strict=True):
            info |= {name: values, f"_{name}": good}
        self._over = live & ended(outcome)
        terminated = good & outcome.terminated
        reward = np.where(good, outcome.reward, 0)
        return self._shown(obs), reward, terminated, self._over & ~terminated, info

    def close_extras(self, **_: Any) -> None:
        if isinstance(self._envs, GymnasiumEnvs):
            self._envs.close()
