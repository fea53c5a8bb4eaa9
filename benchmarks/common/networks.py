"""Networks as a user would write them."""

import flax.linen as nn
import jax


class Mlp(nn.Module):
    """The built-in network of Ant's PPO. The class is its own factory."""

    outputs: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for width in (64, 64):
            x = nn.tanh(nn.Dense(width)(x))
        return nn.Dense(self.outputs, kernel_init=nn.initializers.normal(1e-2))(x)


class Residual(nn.Module):
    """One normalised residual block, as in SimBa, with about the weights of a 128-128 MLP."""

    outputs: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = nn.Dense(64)(x)
        x += nn.Dense(64)(nn.relu(nn.Dense(160)(nn.LayerNorm()(x))))
        return nn.Dense(self.outputs, kernel_init=nn.initializers.normal(1e-2))(nn.LayerNorm()(x))
