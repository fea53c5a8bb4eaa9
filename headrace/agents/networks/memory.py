"""A policy's memory: a GRU or an LSTM cell, with its state as one array."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from headrace.agents.networks.tying import Layers, before_tying, tied_cell
from headrace.policies.symmetry import Reflection


class Memory:
    """Maps normalised observations and a carry to the next carry.

    A GRU's carry is its output. An LSTM's is its cell state, and then its output.
    """

    def __init__(self, kind: str, width: int, obs_size: int, reflection: Reflection | None) -> None:
        self.width = width
        self._is_lstm = kind == "lstm"
        self.carry_size = 2 * width if self._is_lstm else width
        self._cell = nn.OptimizedLSTMCell(width) if self._is_lstm else nn.GRUCell(width)
        self._obs_size = obs_size
        self._reflection = reflection

    def init(self, key: Array) -> Layers:
        """The gate that keeps the old state starts open, so that gradients reach far back."""
        state = self._as_state(jnp.zeros((1, self.carry_size)))
        layers = dict(self._cell.init(key, state, jnp.zeros((1, self._obs_size)))["params"])
        keep_gate = "hf" if self._is_lstm else "iz"
        layers[keep_gate] = {**layers[keep_gate], "bias": jnp.ones(self.width)}
        return before_tying(layers) if self._reflection else layers

    def tied(self, layers: Layers) -> Layers:
        """The weights that `advance` takes."""
        return tied_cell(layers, self._reflection) if self._reflection else layers

    def advance(self, layers: Layers, obs: Array, carry: Array) -> Array:
        state, _ = self._cell.apply({"params": layers}, self._as_state(carry), obs)
        return jnp.concatenate(state, axis=1) if self._is_lstm else state

    def output(self, carry: Array) -> Array:
        return carry[..., -self.width :]

    def _as_state(self, carry: Array) -> Any:
        return (carry[:, : self.width], self.output(carry)) if self._is_lstm else carry
