"""The built-in network of policies and critics. Acting, saving and export are derived from it."""

import flax.linen as nn
import jax


class Activation(nn.Module):
    """One of flax's activation functions, as a module, so that `tracing` sees it as a layer."""

    function: str  # its name in `flax.linen`

    def __call__(self, x: jax.Array) -> jax.Array:
        return getattr(nn, self.function)(x)


class Mlp(nn.Module):
    """A multilayer perceptron from [B, inputs] to [B, outputs]."""

    hidden: tuple[int, ...]
    outputs: int
    activation: str
    precision_name: str  # of the hidden layers' arithmetic; weights and outputs are float32

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for width in self.hidden:
            x = nn.Dense(width, dtype=self.precision_name)(x)
            x = Activation(self.activation)(x)
        # Small initial weights give small first actions and nearly constant first values.
        return nn.Dense(self.outputs, kernel_init=nn.initializers.normal(1e-2))(x)
