"""Behaviours: how a collector gets actions from a policy, with exploration noise or without.

A behaviour computes in NumPy or in JAX, as the observation does, so an actor on lanes loads no JAX.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from headrace.policies.graph import Arrays, Graph
from headrace.policies.mlp_graph import CARRY, OBS
from headrace.policies.policy import ACTION, PolicySpec
from headrace.policies.spaces import Array, EnvSpec, Obs

# Two more inputs of an exploration's graph.
NOISE = "noise"
RANKS = "ranks"
NEXT_CARRY = "next_carry"  # its output, since `CARRY` is the name of a row's field


class Decision(NamedTuple):
    """What a behaviour gives for one step of N envs. Every array is [N, ...]."""

    action: Array  # in [-1, 1]
    extra_fields: dict[str, Array]  # what the algorithm adds to the step's rows
    carry: Array  # for the next step


class Behaviour(Protocol):
    """A policy as a collector runs it: a pure step with a carry.

    The collector keeps the carry from step to step and from chunk to chunk. When an env's episode
    ends, that env's row of the carry goes back to zeros.
    """

    def initial_carry(self, count: int) -> Array:
        """The carry of `count` envs at the start of an episode. Without memory it is [count, 0]."""

    def step(self, arrays: Arrays, obs: Obs, noise: Array, carry: Array) -> Decision:
        """Chooses actions. `noise` is one step of `draw_noise`."""


@dataclass(frozen=True)
class Exploration:
    """A behaviour that is one graph.

    The graph may read the raw, flat `OBS`, the `NOISE`, the `RANKS` of `env_ranks` and the `CARRY`.
    It gives the `ACTION`, the extra fields by their names and, with memory, the `NEXT_CARRY`.
    """

    policy_spec: PolicySpec
    graph: Graph
    field_shapes: tuple[tuple[str, tuple[int, ...]], ...] = ()  # of one row's extra fields

    def initial_carry(self, count: int) -> Array:
        return self.policy_spec.initial_carry(count)

    def step(self, arrays: Arrays, obs: Obs, noise: Array, carry: Array) -> Decision:
        count = len(noise)
        flat_obs = self.policy_spec.flatten(obs)
        inputs = {OBS: flat_obs, NOISE: noise, RANKS: env_ranks(count), CARRY: carry}
        outputs = self.graph(arrays, inputs)
        fields = {name: outputs[name].reshape(count, *shape) for name, shape in self.field_shapes}
        return Decision(outputs[ACTION], fields, outputs.get(NEXT_CARRY, carry))


def deterministic(policy_spec: PolicySpec) -> Exploration:
    """The saved policy's behaviour, which ignores the noise."""
    graph = policy_spec.acting_graph
    outputs = [(NEXT_CARRY if name == CARRY else name, value) for name, value in graph.outputs]
    return Exploration(policy_spec, graph._replace(outputs=tuple(outputs)))


def reset_carry(carry: Array, episode_ended: Array) -> Array:
    """Zeroes the rows of the envs where `episode_ended`, an [N] mask, is true."""
    xp = episode_ended.__array_namespace__()
    return xp.where(episode_ended[:, None], np.float32(0), carry)


def draw_noise(spec: EnvSpec, rng: np.random.Generator, *shape: int) -> NDArray[np.float32]:
    """Draws Gumbel noise for each choice, or standard normal noise for each continuous action."""
    if spec.choices:
        return rng.gumbel(size=(*shape, spec.choices)).astype(np.float32)
    return rng.standard_normal((*shape, spec.action_size), np.float32)


def env_ranks(count: int) -> NDArray[np.float32]:
    """Each env's place among an actor's envs, between 0 and 1, as [N, 1]."""
    return (np.arange(count, dtype=np.float32)[:, None] + 0.5) / count
