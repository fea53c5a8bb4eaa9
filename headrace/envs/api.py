"""What a step of an env yields, and how a batch of envs is stepped on any engine."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from headrace.core.specs import Obs

SANE = 1e12  # an observation or reward past this would overflow the sums of its squares
DEFAULT_EPISODE_LENGTH = 1000


class StepResult(NamedTuple):
    reward: Any
    terminated: Any
    truncated: Any  # by the time limit, and not terminated
    bad: Any  # the step gave numbers that cannot be used; the episode ends without it
    metrics: Any  # a vector, in the order of `EnvSpec.metrics`


def ended(outcome: StepResult) -> Any:
    return outcome.terminated | outcome.truncated | outcome.bad


class Envs(Protocol):
    """A step never resets, so `observe` gives the true next observation until `reset`."""

    def reset(self, which: NDArray[np.intp], rng: np.random.Generator) -> None:
        """Give these envs a fresh start each."""

    def step(self, actions: NDArray[np.float32]) -> StepResult: ...

    def observe(self) -> Obs:
        """New arrays, which later steps leave alone."""

    def before_step(self, env: int) -> list[Any]:
        """The arrays of this env's episode before the last step, as far as they are known."""


def culprit(obs: Obs, reward: Any = 0.0) -> str | None:
    """The first of these that holds NaN or a huge number."""
    fields = {f"obs[{key!r}]": x for key, x in obs.items()} | {"reward": reward}
    return next((name for name, x in fields.items() if not np.all(abs(x) < SANE)), None)
