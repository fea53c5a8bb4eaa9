"""Collectors run a behaviour in many envs. They hide the envs' state and the engine."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from headrace.core.messages import BadStep
from headrace.core.specs import RowLayout
from headrace.envs.api import Envs, StepResult, ended
from headrace.policies.curriculum import Stage
from headrace.policies.exploring import Behaviour, draw_noise, reset_carry
from headrace.policies.graph import Arrays
from headrace.policies.spaces import Array, EnvSpec, Obs


class PackedRows(NamedTuple):
    """Rows that hold a chunk's observations, actions and extra fields. The other fields are unset.

    Step `t` is in row `prefix_steps + t`, except for its next observation, which is in row `t`.
    With a prefix of `n - 1`, that is where an n-step transition needs it.
    """

    layout: RowLayout
    rows: NDArray[np.float32]  # [prefix_steps + T, N, width]


class Chunk(NamedTuple):
    """T consecutive steps of N envs. Every array is [T, N, ...]."""

    obs: Obs
    action: Array
    extra_fields: dict[str, Array]
    result: StepResult
    next_obs: Obs  # the true one, before any reset
    packed: PackedRows | None = None  # if the arrays above are views of rows


def map_arrays(function: Callable[..., Any], *chunks: Any) -> Any:
    """`jax.tree.map` for chunks and their parts, without JAX."""
    first = chunks[0]
    if first is None or isinstance(first, PackedRows):
        return None  # the new arrays are not views of those rows
    if isinstance(first, dict):
        return {key: map_arrays(function, *(chunk[key] for chunk in chunks)) for key in first}
    if isinstance(first, Chunk | StepResult):
        return type(first)(*(map_arrays(function, *parts) for parts in zip(*chunks, strict=True)))
    return function(*chunks)


def bad_step(chunk: Chunk, index: int | tuple[int, int], episode: list[Array]) -> BadStep:
    """Copies the step at `index` out of a chunk. `episode` is the env's state before that step."""
    step = map_arrays(lambda x: np.array(x[index]), chunk)
    return BadStep(step.obs, episode, step.action, step.result.reward, step.next_obs)


def do_nothing() -> None:
    """The `poll` of a caller that has no messages to handle."""


class Collector(Protocol):
    """Steps a fixed number of envs with one behaviour. Episodes go on from chunk to chunk."""

    first_bad_step: BadStep | None  # the first that gave NaN or huge numbers, kept for diagnosis

    def restart(self, rng: np.random.Generator) -> None:
        """Begins a new episode in every env, and draws from `rng` from now on."""

    def set_curriculum(self, stage: Stage) -> None:
        """Begins later episodes from this stage of the env's curriculum."""

    def collect(self, arrays: Arrays, steps: int, poll: Callable[[], None] = do_nothing) -> Chunk:
        """Takes `steps` steps in every env with these weights.

        It calls `poll` often, so that the caller can handle its messages while a chunk is made.
        """


class SteppingCollector:
    """Collects in a Python loop over lanes or Gymnasium envs.

    The policy runs in NumPy, which is faster than XLA on a small network.
    """

    def __init__(self, envs: Envs, spec: EnvSpec, count: int, behaviour: Behaviour) -> None:
        self._envs = envs
        self._spec = spec
        self._count = count
        self._behaviour = behaviour
        self._thread_pools = ThreadpoolController()
        self.first_bad_step: BadStep | None = None

    def restart(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._envs.reset(np.arange(self._count), rng)
        self._carry = self._behaviour.initial_carry(self._count)

    def set_curriculum(self, stage: Stage) -> None:
        self._envs.set_curriculum(stage)

    def collect(self, arrays: Arrays, steps: int, poll: Callable[[], None] = do_nothing) -> Chunk:
        taken = []
        obs = self._envs.observe()
        with self._thread_pools.limit(limits=1, user_api="blas"):  # other roles use the other cores
            for noise in draw_noise(self._spec, self._rng, steps, self._count):
                poll()
                step = self._step(arrays, obs, noise)
                taken.append(step)
                obs = self._reset_ended(step)
        return map_arrays(lambda *parts: np.array(parts), *taken)

    def _step(self, arrays: Arrays, obs: Obs, noise: Array) -> Chunk:
        """Takes one step. The chunk that it returns has no time axis."""
        with np.errstate(all="ignore"):  # what is not finite makes a bad step, and is counted
            decision = self._behaviour.step(arrays, obs, noise, self._carry)
        self._carry = decision.carry
        result = self._envs.step(decision.action)
        return Chunk(obs, decision.action, decision.extra_fields, result, self._envs.observe())

    def _reset_ended(self, step: Chunk) -> Obs:
        """Starts new episodes where this step ended one, and returns what to act on next."""
        episode_ended = ended(step.result)
        ended_envs = episode_ended.nonzero()[0]
        if not ended_envs.size:
            return step.next_obs
        if self.first_bad_step is None and step.result.bad.any():
            env = int(step.result.bad.argmax())
            self.first_bad_step = bad_step(step, env, self._envs.before_step(env))
        self._envs.reset(ended_envs, self._rng, keep_info=True)
        self._carry = reset_carry(self._carry, episode_ended)
        return self._envs.observe()
