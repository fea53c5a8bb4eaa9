"""Runs a policy in many envs. A collector hides the envs' state and what steps them."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from headrace.core.messages import BadStep
from headrace.core.specs import EnvSpec, Obs, RowLayout
from headrace.envs.api import Envs, StepResult, ended
from headrace.policies.exploring import Behaviour, draw_noise

Chore = Callable[[], None]


class Packed(NamedTuple):
    """Rows that hold a chunk's observations, actions and extras. Their other fields are unset.

    Step `t` is in row `lead + t`, but for its next observation, which is in row `t`. With a lead of
    `n - 1`, that is where an n-step window wants it.
    """

    layout: RowLayout
    rows: NDArray[np.float32]  # [lead + T, N, width]


class Chunk(NamedTuple):
    """Every array is [T, N, ...]."""

    obs: Obs
    action: Any
    extra_fields: dict[str, Any]
    outcome: StepResult
    next_obs: Obs  # the true one, before any reset
    packed: Packed | None = None  # if the arrays above are views of rows


def each_array(change: Callable[..., Any], *chunks: Any) -> Any:
    """`jax.tree.map` for chunks, without JAX."""
    first = chunks[0]
    if first is None or isinstance(first, Packed):
        return None  # the changed arrays are no longer views of those rows
    if isinstance(first, dict):
        return {key: each_array(change, *(chunk[key] for chunk in chunks)) for key in first}
    if isinstance(first, Chunk | StepResult):
        return type(first)(*(each_array(change, *parts) for parts in zip(*chunks, strict=True)))
    return change(*chunks)


def bad_step(chunk: Chunk, place: Any, episode: list[Any]) -> BadStep:
    step = each_array(lambda x: np.array(x[place]), chunk)
    return BadStep(step.obs, episode, step.action, step.outcome.reward, step.next_obs)


def rest() -> None:
    pass


class Collector(Protocol):
    first_bad_step: BadStep | None

    def restart(self, rng: np.random.Generator) -> None:
        """Begin a new episode in every env, and draw from `rng` from now on."""

    def collect(self, params: Any, steps: int, meanwhile: Chore = rest) -> Chunk:
        """`meanwhile` is called often."""


class SteppingCollector:
    """A Python loop round lanes or host envs. On a small policy, NumPy is faster than XLA."""

    def __init__(self, envs: Envs, spec: EnvSpec, count: int, behaviour: Behaviour) -> None:
        self._envs, self._spec, self._count, self._behave = envs, spec, count, behaviour
        self._pools = ThreadpoolController()
        self.first_bad_step: BadStep | None = None

    def restart(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._envs.reset(np.arange(self._count), rng)

    def collect(self, params: Any, steps: int, meanwhile: Chore = rest) -> Chunk:
        with self._pools.limit(limits=1, user_api="blas"):  # the other cores are not ours
            return self._collect(params, steps, meanwhile)

    def _collect(self, params: Any, steps: int, meanwhile: Chore) -> Chunk:
        envs, taken = self._envs, []
        obs = envs.observe()
        for noise in draw_noise(self._spec, self._rng, steps, self._count):
            meanwhile()
            with np.errstate(all="ignore"):  # what is not finite makes a bad step, and is counted
                action, extra_fields = self._behave(params, obs, noise)
            outcome = envs.step(action)
            taken.append(Chunk(obs, action, extra_fields, outcome, obs := envs.observe()))
            if (over := ended(outcome).nonzero()[0]).size:
                if self.first_bad_step is None and outcome.bad.any():
                    env = int(outcome.bad.argmax())
                    self.first_bad_step = bad_step(taken[-1], env, envs.before_step(env))
                envs.reset(over, self._rng)
                obs = envs.observe()
        return each_array(lambda *arrays: np.array(arrays), *taken)
