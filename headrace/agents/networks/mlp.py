"""The networks, what they see of an observation, and how a policy network is saved."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from headrace.agents.parts.moments import CLIP, Moments
from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.core.specs import EnvSpec, Obs
from headrace.policies.policy import Arrays, PolicySpec

_PRIVILEGED = "privileged_state"


class Mlp(nn.Module):
    hidden: tuple[int, ...]
    outputs: int
    activation: str  # "relu" or "tanh"
    precision_name: str  # of the hidden layers' arithmetic; weights and outputs are float32

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for width in self.hidden:
            x = getattr(nn, self.activation)(nn.Dense(width, dtype=self.precision_name)(x))
        # Starting near zero gives calm first actions and flat first values.
        return nn.Dense(self.outputs, kernel_init=nn.initializers.normal(1e-2))(x)


class Inputs:
    """The flat observation: the policy's part first, then what only the critic sees."""

    def __init__(self, settings: Settings, spec: EnvSpec) -> None:
        policy = settings.policy_obs
        critic = settings.critic_obs or (_PRIVILEGED if _PRIVILEGED in spec.obs else policy)
        for name, key in (("policy_obs", policy), ("critic_obs", critic)):
            if key not in spec.obs:
                parts = ", ".join(spec.obs)
                raise BadInput(f"{name}: the observation has no {key!r}. Choose from {parts}.")
        self._spec, self._keys = spec, list(dict.fromkeys((policy, critic)))
        self.policy_size = math.prod(spec.obs[policy])
        self.size = sum(math.prod(spec.obs[key]) for key in self._keys)

    def flatten(self, obs: Obs) -> jax.Array:
        return jnp.concatenate([obs[key].reshape(len(obs[key]), -1) for key in self._keys], axis=1)

    def policy_spec(self, network: Mlp) -> PolicySpec:
        actions = self._spec.action_size
        low, high = self._spec.action_bounds or ((-1.0,) * actions, (1.0,) * actions)
        return PolicySpec(
            obs_key=self._keys[0],
            obs_shape=self._spec.obs[self._keys[0]],
            obs_clip=CLIP,
            hidden_layers=network.hidden,
            activation=network.activation,
            squash="argmax" if self._spec.choices else "tanh",
            action_low=low,
            action_high=high,
            control_period=self._spec.control_period,
        )

    def arrays(self, network: Mlp, weights: Any, moments: Moments) -> Arrays:
        """A policy network and its normaliser, as `PolicySpec.outputs` reads them."""
        seen = slice(self.policy_size)
        arrays = {"obs_mean": moments.mean[seen], "obs_std": moments.std[seen]}
        for n in range(len(network.hidden) + 1):
            arrays |= {f"{name}_{n}": x for name, x in weights["params"][f"Dense_{n}"].items()}
        return arrays
