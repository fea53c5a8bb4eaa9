"""A vector env of JAX envs, on lanes or XLA."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from headrace.core import seeds
from headrace.envs.api import Task, ended
from headrace.envs.engines.engine import Engine
from headrace.envs.loading import open_envs
from headrace.policies.spaces import STATE, EnvSpec, Obs
from headrace.tools.vector_env.arguments import (
    RESET_MASK,
    Flags,
    Info,
    Seed,
    action_batch,
    reset_mask,
)

if TYPE_CHECKING:
    from headrace.envs.engines.lane_envs import LaneEnvs
    from headrace.envs.engines.xla_envs import XlaEnvs

UserObs = Obs | NDArray[np.float32]  # a dict only if the env gives one


class JaxVectorEnv(VectorEnv):
    """Presents a batch of JAX envs through Gymnasium's vector interface.

    As in Gymnasium, the step after an episode's end resets that env, and ignores its action.
    The envs draw their starts from `np_random`, except those that were given a seed of their own.
    """

    def __init__(self, task: Task, engine: Engine, count: int) -> None:
        self.num_envs = count
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space = _observation_space(task.spec)
        self.single_action_space = spaces.Box(-1, 1, (task.spec.action_size,))
        self.observation_space = batch_space(self.single_observation_space, count)
        self.action_space = batch_space(self.single_action_space, count)
        self._spec = task.spec
        self._envs = cast("LaneEnvs | XlaEnvs", open_envs(task, engine, count))
        self._own_streams: dict[int, np.random.Generator] = {}  # by env
        self._has_started = False
        self._ended = np.zeros(count, bool)  # at the last step
        self._bad = np.zeros(count, bool)  # likewise

    def reset(self, *, seed: Seed = None, options: Info | None = None) -> tuple[UserObs, Info]:
        if unknown := set(options or ()) - {RESET_MASK}:
            raise ValueError(f"a JAX env's reset takes no options but {RESET_MASK}, not {unknown}")
        mask = reset_mask(options, self.num_envs, self._has_started)
        which = np.flatnonzero(mask)
        self._seed(which.tolist(), seed)
        self._restart(which)
        self._has_started = True
        self._ended = self._ended & ~mask
        self._bad = self._bad & ~mask
        return self._observe(), {}

    def step(self, actions: ArrayLike) -> tuple[UserObs, NDArray[np.float32], Flags, Flags, Info]:
        batch = action_batch(actions, self.action_space, self._has_started)
        # The whole batch is stepped, so the envs that restart are reset after it.
        result = self._envs.step(batch.clip(-1, 1).astype(np.float32))
        self._restart(np.flatnonzero(self._ended))

        live = ~self._ended
        good = live & ~result.bad
        self._bad = live & result.bad
        info: Info = {}
        if self._bad.any():
            info = {"bad_step": self._bad.copy(), "_bad_step": self._bad.copy()}
        for name, values in zip(self._spec.metrics, result.metrics.T, strict=True):
            info |= {name: values, f"_{name}": good}  # Gymnasium's mask of the envs that have it
        self._ended = live & ended(result)
        terminated = good & result.terminated
        truncated = self._ended & ~terminated
        reward = np.where(good, result.reward, 0)
        return self._observe(), reward, terminated, truncated, info

    def close_extras(self, **_: Any) -> None:
        self._envs.close()

    def _seed(self, which: list[int], seed: Seed) -> None:
        if seed is None:
            return
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            for env in which:
                self._own_streams.pop(env, None)
            return
        if len(seed) != self.num_envs:
            raise ValueError(f"there are {len(seed)} seeds for {self.num_envs} envs")
        for env in which:
            if seed[env] is not None:
                self._own_streams[env] = np.random.default_rng(seed[env])

    def _restart(self, which: NDArray[np.intp]) -> None:
        if self._own_streams and which.size:
            streams = [self._own_streams.get(env, self.np_random) for env in which.tolist()]
            self._envs.reset_with_keys(which, np.array([seeds.keys(rng) for rng in streams]))
        elif which.size:
            self._envs.reset(which, self.np_random)

    def _observe(self) -> UserObs:
        obs = self._envs.observe()
        for part in obs.values():
            part[self._bad] = 0
        return obs[STATE] if self._spec.plain_obs else obs


def _observation_space(spec: EnvSpec) -> Space:
    boxes: dict[str, Space] = {key: spaces.Box(-np.inf, np.inf, spec.obs[key]) for key in spec.obs}
    return boxes[STATE] if spec.plain_obs else spaces.Dict(boxes)
