"""The policy network: a step with a carry, which is empty unless it has memory."""

import jax
import jax.numpy as jnp
from jax import Array

from headrace.agents.networks.memory import Memory
from headrace.agents.networks.network import Network, Variables

_MEMORY = "memory"  # where the cell's weights are among `params`


class PolicyNetwork:
    """A head over the first `obs_size` normalised observations and, with memory, its output."""

    def __init__(self, head: Network, obs_size: int, memory: Memory | None) -> None:
        self.head = head
        self.memory = memory
        self.carry_size = memory.carry_size if memory else 0
        self._obs_size = obs_size

    def init(self, key: Array) -> Variables:
        variables = self.head.init(key)
        if self.memory:
            variables["params"][_MEMORY] = self.memory.init(jax.random.fold_in(key, 1))
        return variables

    def step(self, variables: Variables, obs: Array, carry: Array) -> tuple[Array, Array]:
        """The outputs and the next carry. Every array is [B, ...]."""
        seen = obs[:, : self._obs_size]
        if self.memory:
            carry = self.memory.advance(self.memory.tied(variables["params"][_MEMORY]), seen, carry)
        return self.outputs(variables, obs, carry), carry

    def outputs(self, variables: Variables, obs: Array, next_carry: Array) -> Array:
        """The outputs of a step whose next carry is known."""
        return self.head.apply(variables, self.with_memory(obs[:, : self._obs_size], next_carry))

    def with_memory(self, obs: Array, next_carry: Array) -> Array:
        """Appends what the policy remembers to [B, ...] observations."""
        if self.memory is None:
            return obs
        return jnp.concatenate([obs, self.memory.output(next_carry)], axis=1)

    def unroll(self, variables: Variables, obs: Array, stored_carries: Array) -> Array:
        """The next carry of each of [T, N] steps, as these weights would have made it.

        `stored_carries` are those that an actor's steps began with. The first is where each
        sequence starts. Zeros mark an episode's first step, where the carry is reset.
        """
        memory = self.memory
        if memory is None:
            return stored_carries
        layers = memory.tied(variables["params"][_MEMORY])

        def advance(carry: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            obs_t, goes_on_t = step
            next_carry = memory.advance(layers, obs_t, jnp.where(goes_on_t, carry, 0))
            return next_carry, next_carry

        goes_on = stored_carries.any(axis=2, keepdims=True)
        return jax.lax.scan(advance, stored_carries[0], (obs[..., : self._obs_size], goes_on))[1]
