"""Describes a Gymnasium env as a task, and refuses one whose spaces cannot be trained."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace.config.settings import TaskSettings
from headrace.core.errors import BadInput
from headrace.envs import compat, sources
from headrace.envs.api import DEFAULT_EPISODE_LENGTH, MAX_MAGNITUDE, EngineKind, StepResult
from headrace.envs.sources import user_code
from headrace.policies.spaces import STATE, EnvSpec, Obs, action_to_choice

if TYPE_CHECKING:
    from gymnasium import Env, Space


class GymnasiumTask:
    """Implements `Task` for a Gymnasium env.

    `env` is only read, and then closed. `make` gives a new env like it.
    """

    engines = (EngineKind.GYMNASIUM,)
    episode_names = ()
    episode_bytes = 0
    digest = None

    def __init__(self, env: "Env", make: Callable[[], "Env"], settings: TaskSettings) -> None:
        from gymnasium import spaces

        if settings.randomize:
            raise BadInput("randomize: it needs a Brax or Playground env, and this is Gymnasium's.")
        actions = _action_range(env.action_space)
        boxes = _observation_boxes(env.observation_space)
        own_length = getattr(env.spec, "max_episode_steps", None) or DEFAULT_EPISODE_LENGTH
        self.name = settings.env
        self.make = make
        self.episode_length = settings.episode_length or own_length
        self.action_repeat = settings.action_repeat or 1
        self.obs_dtypes = {key: box.dtype.name for key, box in boxes.items()}
        self._action_space: Any = env.action_space  # a Box or a Discrete
        # A user's Gymnasium env may wrap a JAX one, which it traces when it likes.
        may_trace = sources.source_of(settings.env).uses_jax
        self._patch = compat.old_clip_keywords if may_trace else nullcontext()
        dt = getattr(env.unwrapped, "dt", None)
        self.spec = EnvSpec(
            obs={key: boxes[key].shape for key in sorted(boxes)},
            plain_obs=not isinstance(env.observation_space, spaces.Dict),
            action_size=len(actions.low),
            backend=None,
            control_period=None if dt is None else float(dt) * self.action_repeat,
            action_bounds=(actions.low, actions.high),
            choices=actions.choices,
        )
        env.close()

    def env_actions(self, actions: NDArray[np.float32]) -> list[int] | NDArray[np.floating]:
        """Scales a batch of actions from [-1, 1] to the env's own action space."""
        space = self._action_space
        if self.spec.choices:
            return (space.start + action_to_choice(actions[:, 0], self.spec.choices)).tolist()
        scaled = space.low + (actions + 1) / 2 * (space.high - space.low)
        return np.clip(scaled, space.low, space.high).astype(space.dtype)

    @contextmanager
    def calling_env(self) -> Iterator[None]:
        """The context for a call of the env's own code. An exception in it becomes `BadInput`."""
        with user_code.blamed("env", self.name), self._patch:
            yield


class _ActionRange(NamedTuple):
    low: tuple[float, ...]
    high: tuple[float, ...]
    choices: int | None = None  # for a discrete space


def _action_range(space: "Space") -> _ActionRange:
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        first = int(space.start)
        choices = int(space.n)
        return _ActionRange((first,), (first + choices - 1,), choices)
    if (
        isinstance(space, spaces.Box)
        and np.issubdtype(space.dtype, np.floating)
        and len(space.shape) == 1
        and space.is_bounded()
    ):
        return _ActionRange(tuple(space.low.tolist()), tuple(space.high.tolist()))
    raise BadInput(
        f"env: the action space {space} cannot be trained. It must be Discrete, or a Box of "
        "floats with one axis and finite bounds."
    )


def _observation_boxes(space: "Space") -> dict[str, Any]:
    """The `Box` of each observation key."""
    from gymnasium import spaces

    parts = space.spaces if isinstance(space, spaces.Dict) else {STATE: space}
    if not all(isinstance(part, spaces.Box) for part in parts.values()):
        raise BadInput(
            f"env: the observation space {space} is not a Box or a Dict of them. "
            "Wrap the env in gymnasium.wrappers.FlattenObservation."
        )
    return parts


class GymnasiumEnvs:
    """Implements `Envs` with a list of Gymnasium envs, whose state it cannot see."""

    def __init__(self, task: GymnasiumTask, count: int) -> None:
        self._task = task
        self._envs = [task.make() for _ in range(count)]
        self._steps = np.zeros(count, int)
        shapes = task.spec.obs
        self._obs = {key: np.zeros((count, *shapes[key]), np.float32) for key in shapes}

    def observe(self) -> Obs:
        return {key: batch.copy() for key, batch in self._obs.items()}

    def reset(self, which: NDArray[np.intp], rng: np.random.Generator) -> None:
        self._steps[which] = 0
        with self._task.calling_env():
            for index in which.tolist():
                obs = self._envs[index].reset(seed=int(rng.integers(2**32)))[0]
                self._store_obs(index, obs)

    def step(self, actions: NDArray[np.float32]) -> StepResult:
        """An env whose observation is already unusable is not stepped, and its step is bad."""
        task = self._task
        count = len(self._envs)
        env_actions = task.env_actions(actions)
        rewards = np.zeros(count, np.float32)
        terminated = np.zeros(count, bool)
        truncated = np.zeros(count, bool)
        was_usable = self._has_usable_obs()
        with task.calling_env():
            for n in np.flatnonzero(was_usable).tolist():
                for _ in range(task.action_repeat):
                    obs, reward, terminated[n], cut_off, _ = self._envs[n].step(env_actions[n])
                    rewards[n] += reward
                    self._steps[n] += 1
                    truncated[n] = cut_off or self._steps[n] >= task.episode_length
                    if terminated[n] or truncated[n]:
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
        for env in self._envs:
            env.close()

    def _store_obs(self, index: int, obs: Any) -> None:
        for key, batch in self._obs.items():
            value = obs if self._task.spec.plain_obs else obs[key]
            if np.shape(value) != batch.shape[1:]:
                raise BadInput(
                    f"env: it gave an observation of shape {np.shape(value)}, and its space says "
                    f"{batch.shape[1:]}."
                )
            batch[index] = value

    def _has_usable_obs(self) -> NDArray[np.bool_]:
        """For each env, whether its observation is free of NaN and huge numbers."""
        parts = [(abs(x) < MAX_MAGNITUDE).reshape(len(x), -1).all(1) for x in self._obs.values()]
        return np.all(parts, axis=0)
