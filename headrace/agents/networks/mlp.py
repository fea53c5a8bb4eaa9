"""The built-in network of policies and critics. Acting, saving and export are derived from it."""

from collections.abc import Sequence
from typing import Any, Protocol

import flax.linen as nn
import jax


class MlpRunner(Protocol):
    """A faster way to compute dense layers, with an activation after each but the last."""

    def __call__(
        self,
        x: jax.Array,
        kernels: Sequence[jax.Array],
        biases: Sequence[jax.Array],
        activation: str,
    ) -> jax.Array: ...


class Mlp(nn.Module):
    """A multilayer perceptron from [B, inputs] to [B, outputs]."""

    hidden: tuple[int, ...]
    outputs: int
    activation: str  # its name in `flax.linen`
    precision_name: str  # of the hidden layers' arithmetic; weights and outputs are float32
    layer_norm: bool = False  # before each activation

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for width in self.hidden:
            x = nn.Dense(width, dtype=self.precision_name)(x)
            if self.layer_norm:
                x = nn.LayerNorm(use_fast_variance=False)(x)
            x = getattr(nn, self.activation)(x)
        # Small initial weights give small first actions and nearly constant first values.
        return nn.Dense(self.outputs, kernel_init=nn.initializers.normal(1e-2))(x)

    @nn.nowrap
    def run_by(self, runner: MlpRunner, params: dict[str, Any], x: jax.Array) -> jax.Array:
        """What `apply` gives, for a network in float32 with no LayerNorm."""
        layers = [params[f"Dense_{n}"] for n in range(len(self.hidden) + 1)]
        kernels = [layer["kernel"] for layer in layers]
        biases = [layer["bias"] for layer in layers]
        return runner(x, kernels, biases, self.activation)
