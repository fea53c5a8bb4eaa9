"""Gymnasium envs, stepped one by one in Python."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.core.specs import STATE, EnvSpec, Obs, action_to_choice
from headrace.envs.api import DEFAULT_EPISODE_LENGTH, SANE, StepResult
from headrace.envs.sources import user_code


def _bounds(actions: Any) -> tuple[tuple[float, ...], tuple[float, ...], int | None]:
    """An action space's lows and highs, and its number of choices if it is discrete."""
    from gymnasium import spaces

    if isinstance(actions, spaces.Discrete):
        return (int(actions.start),), (int(actions.start + actions.n - 1),), int(actions.n)
    is_box = isinstance(actions, spaces.Box) and actions.dtype.kind == "f"
    if not (is_box and len(actions.shape) == 1 and actions.is_bounded()):
        raise BadInput(
            f"env: the action space {actions} cannot be trained. It must be Discrete, or a Box of "
            "floats with one axis and finite bounds."
        )
    return tuple(actions.low.tolist()), tuple(actions.high.tolist()), None


class GymnasiumTask:
    def __init__(self, env: Any, make: Callable[[], Any], settings: Settings) -> None:
        from gymnasium import spaces

        if settings.randomize:
            raise BadInput("randomize: it needs a Brax or Playground env, and this is Gymnasium's.")
        actions, seen = env.action_space, env.observation_space
        low, high, choices = _bounds(actions)
        parts: dict[str, Any] = seen.spaces if isinstance(seen, spaces.Dict) else {STATE: seen}
        if not all(isinstance(part, spaces.Box) for part in parts.values()):
            raise BadInput(
                f"env: the observation space {seen} is not a Box or a Dict of them. "
                "Wrap the env in gymnasium.wrappers.FlattenObservation."
            )
        own_length = getattr(env.spec, "max_episode_steps", None) or DEFAULT_EPISODE_LENGTH
        self.name, self.make, self.action_space = settings.env, make, actions
        self.episode_length = settings.episode_length or own_length
        self.action_repeat = settings.action_repeat or 1
        self.dtypes = {key: part.dtype.name for key, part in parts.items()}
        period = getattr(env.unwrapped, "dt", None)
        self.spec = EnvSpec(
            obs={key: parts[key].shape for key in sorted(parts)},
            plain_obs=not isinstance(seen, spaces.Dict),
            action_size=len(low),
            backend=None,
            control_period=None if period is None else float(period) * self.action_repeat,
            action_bounds=(low, high),
            choices=choices,
        )
        env.close()
        trial = GymnasiumEnvs(self, 1)  # so that a broken env is refused before a run starts
        trial.reset(np.arange(1), np.random.default_rng(0))
        trial.step(np.zeros((1, self.spec.action_size), np.float32))
        trial.close()


class GymnasiumEnvs:
    def __init__(self, task: GymnasiumTask, count: int) -> None:
        self._task, self._envs = task, [task.make() for _ in range(count)]
        self._steps = np.zeros(count, int)
        self._obs = {k: np.zeros((count, *shape), np.float32) for k, shape in task.spec.obs.items()}

    def _keep(self, index: int, obs: Any) -> None:
        for key, batch in self._obs.items():
            value = obs if self._task.spec.plain_obs else obs[key]
            if np.shape(value) != batch.shape[1:]:
                raise BadInput(
                    f"env: it gave an observation of shape {np.shape(value)}, and its space says "
                    f"{batch.shape[1:]}."
                )
            batch[index] = value

    def _sane(self) -> NDArray[np.bool_]:
        parts = [(abs(x) < SANE).reshape(len(x), -1).all(1) for x in self._obs.values()]
        return np.all(parts, axis=0)

    def observe(self) -> Obs:
        return {key: batch.copy() for key, batch in self._obs.items()}

    def reset(self, which: NDArray[np.intp], rng: np.random.Generator) -> None:
        self._steps[which] = 0
        with user_code.blamed("env", self._task.name):
            for index in which.tolist():
                self._keep(index, self._envs[index].reset(seed=int(rng.integers(2**32)))[0])

    def step(self, actions: NDArray[np.float32]) -> StepResult:
        task, count, space = self._task, len(self._envs), self._task.action_space
        if task.spec.choices:
            scaled = (space.start + action_to_choice(actions[:, 0], task.spec.choices)).tolist()
        else:
            scaled = space.low + (actions + 1) / 2 * (space.high - space.low)
            scaled = np.clip(scaled, space.low, space.high).astype(space.dtype)
        rewards, sane = np.zeros(count, np.float32), self._sane()
        terminated, truncated = np.zeros((2, count), bool)
        with user_code.blamed("env", task.name):
            for n in np.flatnonzero(sane).tolist():
                for _ in range(task.action_repeat):
                    obs, reward, terminated[n], cut_off, _ = self._envs[n].step(scaled[n])
                    rewards[n] += reward
                    self._steps[n] += 1
                    truncated[n] = cut_off or self._steps[n] >= task.episode_length
                    if terminated[n] or truncated[n]:
                        break
                self._keep(n, obs)
        bad = ~(sane & self._sane() & (abs(rewards) < SANE))
        no_metrics = np.zeros((count, 0), np.float32)
        return StepResult(rewards, terminated, truncated & ~terminated, bad, no_metrics)

    def before_step(self, env: int) -> list[Any]:
        return []

    def close(self) -> None:
        for env in self._envs:
            env.close()
