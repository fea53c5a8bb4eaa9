"""The interfaces of this package: a task, the kinds of engine that step one, and a batch of envs.

Nothing here needs JAX.
"""

from enum import Enum
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from headrace.policies.curriculum import Stage
from headrace.policies.spaces import EnvSpec, Obs

MAX_MAGNITUDE = 1e12  # an observation or reward past this would overflow the sums of its squares
DEFAULT_EPISODE_LENGTH = 1000

Array = Any  # NumPy's or JAX's


class EngineKind(Enum):
    """What steps a batch of envs. A value is the name that users see and that runs store.

    `engines/table.py` has a row for each.
    """

    LANES = "lanes"  # kernels from the lane compiler
    XLA = "xla"  # `jit(vmap)`
    GYMNASIUM = "host"  # a Python loop over Gymnasium envs


class Task(Protocol):
    """A loaded env with Headrace's episodes around it: a `JaxTask` or a `GymnasiumTask`."""

    spec: EnvSpec
    episode_length: int  # in env steps
    action_repeat: int
    warnings: tuple[str, ...]  # of what runs, but not as the env's author may expect

    @property
    def engines(self) -> tuple[EngineKind, ...]:
        """The kinds of engine that can step it."""

    @property
    def obs_dtypes(self) -> dict[str, str]:
        """The env's own dtype for each observation key, before the cast to float32."""

    @property
    def episode_names(self) -> tuple[str, ...]:
        """The name of each array of an episode's state. Empty if the env hides its state."""

    @property
    def episode_bytes(self) -> int:
        """The size of one env's state and action. 0 if the env hides its state."""

    @property
    def digest(self) -> str | None:
        """Identifies what its reset and step compute. None if they are not traced."""


class StepResult(NamedTuple):
    """What one policy decision gave. Every field has the leading axes of the batch."""

    reward: Array
    terminated: Array
    truncated: Array  # by the time limit, and not terminated
    bad: Array  # the step gave numbers that cannot be used; the episode ends without it
    metrics: Array  # a vector, in the order of `EnvSpec.metrics`


def ended(result: StepResult) -> Array:
    """Whether the episode is over, for any reason."""
    return result.terminated | result.truncated | result.bad


class Envs(Protocol):
    """A batch of envs on one engine.

    A step never resets, so `observe` gives the true next observation until `reset` is called.
    """

    def reset(
        self, which: NDArray[np.intp], rng: np.random.Generator, keep_info: bool = False
    ) -> None:
        """Start a new episode in each env whose index is in `which`.

        With `keep_info`, the arrays in `EnvSpec.kept_arrays` stay as the last episode left them.
        """

    def set_curriculum(self, stage: Stage) -> None:
        """Start later episodes from this stage. Until then they start from the initial one."""

    def step(self, actions: NDArray[np.float32]) -> StepResult:
        """Step every env. `actions` is [env, action], in [-1, 1]."""

    def observe(self) -> Obs:
        """The current observations, in new arrays that later steps leave alone."""

    def state_arrays(self) -> list[NDArray[Any]]:
        """Every env's state, as [env, ...] arrays in the order of `Task.episode_names`."""

    def before_step(self, env: int) -> list[NDArray[Any]]:
        """One env's state as it was before the last step, in the same order."""

    def close(self) -> None:
        """Release what the envs hold outside Python."""


def bad_field_name(obs: Obs, reward: Array = 0.0) -> str | None:
    """The name of the first observation, or else the reward, that holds NaN or a huge number."""
    fields = {f"obs[{key!r}]": values for key, values in obs.items()}
    fields["reward"] = reward
    for name, values in fields.items():
        if not np.all(abs(values) < MAX_MAGNITUDE):
            return name
    return None
