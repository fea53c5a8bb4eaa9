"""The built-in network of Ant's PPO, as a user would write it."""

import flax.linen as nn
import jax


class Mlp(nn.Module):
    """The class is its own factory."""

    outputs: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for width in (64, 64):
            x = nn.tanh(nn.Dense(width)(x))
        return nn.Dense(self.outputs, kernel_init=nn.initializers.normal(1e-2))(x)
