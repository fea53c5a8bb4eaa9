"""Describes a Gymnasium env as a task, and refuses one whose spaces cannot be trained."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace.config.settings import TaskSettings
from headrace.core.errors import BadInput
from headrace.envs import compat, sources
from headrace.envs.api import DEFAULT_EPISODE_LENGTH, EngineKind
from headrace.envs.sources import user_code
from headrace.policies.spaces import STATE, EnvSpec, action_to_choice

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
        with user_code.as_bad_input("env", self.name), self._patch:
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
