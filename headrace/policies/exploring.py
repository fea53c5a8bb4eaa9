"""Behaviours: how a collector gets actions from a policy, with exploration noise or without.

A behaviour computes in NumPy or in JAX, as the observation does, so an actor on lanes loads no JAX.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from headrace.policies.layers import Arrays
from headrace.policies.policy import Carry, PolicySpec
from headrace.policies.spaces import Array, EnvSpec, Obs

Acted = tuple[Array, dict[str, Array]]  # actions in [-1, 1], and the extra fields of their rows


class Decision(NamedTuple):
    """What a behaviour gives for one step of N envs. Every array is [N, ...]."""

    action: Array  # in [-1, 1]
    extra_fields: dict[str, Array]  # what the algorithm adds to the step's rows
    carry: Carry  # for the next step


class Behaviour(Protocol):
    """A policy as a collector runs it: a pure step with a carry.

    The collector keeps the carry from step to step and from chunk to chunk. When an env's episode
    ends, that env's rows of the carry go back to their initial values.
    """

    def initial_carry(self, count: int) -> Carry:
        """The carry of `count` envs at the start of an episode. It is empty without memory."""

    def step(self, arrays: Arrays, obs: Obs, noise: Array, carry: Carry) -> Decision:
        """Chooses actions. `noise` is one step of `draw_noise`."""


@dataclass(frozen=True)
class Exploration:
    """A behaviour that runs the policy network, and samples actions from its outputs.

    `sample(arrays, outputs, noise, ranks)` treats each env separately; `ranks` is `env_ranks`. For
    continuous actions it keeps to what `lanes.formulas` can trace.
    """

    policy_spec: PolicySpec
    sample: Callable[[Arrays, Array, Array, Array], Acted]

    def initial_carry(self, count: int) -> Carry:
        return self.policy_spec.initial_carry(count)

    def step(self, arrays: Arrays, obs: Obs, noise: Array, carry: Carry) -> Decision:
        outputs, carry = self.policy_spec.outputs(arrays, obs, carry)
        action, extra_fields = self.sample(arrays, outputs, noise, env_ranks(len(noise)))
        return Decision(action, extra_fields, carry)


def deterministic(policy_spec: PolicySpec) -> Exploration:
    """The saved policy's behaviour, which ignores the noise."""

    def sample(arrays: Arrays, outputs: Array, noise: Array, ranks: Array) -> Acted:
        return policy_spec.to_actions(outputs), {}

    return Exploration(policy_spec, sample)


def reset_carry(carry: Carry, initial: Carry, episode_ended: Array) -> Carry:
    """Takes the rows of `initial` for the envs where `episode_ended`, an [N] mask, is true."""
    xp = episode_ended.__array_namespace__()
    reset = {}
    for name, rows in carry.items():
        mask = episode_ended.reshape(-1, *[1] * (rows.ndim - 1))
        reset[name] = xp.where(mask, initial[name], rows)
    return reset


def draw_noise(spec: EnvSpec, rng: np.random.Generator, *shape: int) -> NDArray[np.float32]:
    """Draws Gumbel noise for each choice, or standard normal noise for each continuous action."""
    if spec.choices:
        return rng.gumbel(size=(*shape, spec.choices)).astype(np.float32)
    return rng.standard_normal((*shape, spec.action_size), np.float32)


def env_ranks(count: int) -> NDArray[np.float32]:
    """Each env's place among an actor's envs, between 0 and 1, as [N, 1]."""
    return (np.arange(count, dtype=np.float32)[:, None] + 0.5) / count
