"""Turns a flax policy network and its parameters into what actors run and checkpoints hold."""

from typing import Protocol

import flax.linen as nn
import numpy as np

from headrace.agents.networks.inputs import Inputs
from headrace.agents.networks.tracing import Variables, trace_network
from headrace.policies.layers import DENSE, Arrays, encode_activation
from headrace.policies.policy import OBS_MEAN, OBS_STD, Policy, PolicySpec
from headrace.policies.spaces import Array


class ObsMoments(Protocol):
    """The statistics that normalise `Inputs.flatten`'s observations."""

    @property
    def mean(self) -> Array: ...

    @property
    def is_constant(self) -> Array: ...

    @property
    def scale(self) -> Array: ...


class PolicyNetwork:
    """The JAX-free form of a flax module that maps normalised observations to outputs.

    `obs_clip` bounds the normalised observations, in standard deviations.
    """

    def __init__(self, module: nn.Module, inputs: Inputs, obs_clip: float) -> None:
        env_spec = inputs.env_spec
        self._obs_size = inputs.policy_size
        self._action_outputs = env_spec.choices or env_spec.action_size
        self._traced = trace_network(module, inputs.policy_size)
        dense_widths = [
            width
            for layer, width in zip(self._traced.layers, self._traced.widths, strict=True)
            if layer.operation == DENSE
        ]
        unit_bounds = (-1.0,) * env_spec.action_size, (1.0,) * env_spec.action_size
        low, high = env_spec.action_bounds or unit_bounds
        parts = tuple(inputs.policy_shapes.items())
        has_several = len(parts) > 1
        self.spec = PolicySpec(
            obs_key=",".join(inputs.policy_shapes),
            obs_shape=(inputs.policy_size,) if has_several else parts[0][1],
            obs_parts=parts if has_several else (),
            obs_clip=obs_clip,
            hidden_layers=tuple(dense_widths[:-1]),
            activation=encode_activation(self._traced.layers),
            squash="argmax" if env_spec.choices else "tanh",
            action_low=low,
            action_high=high,
            control_period=env_spec.control_period,
            action_shape=env_spec.action_shape,
        )

    def arrays(self, variables: Variables, obs_moments: ObsMoments) -> Arrays:
        """The normaliser and the whole network, as `PolicySpec.outputs` reads them."""
        normaliser = {
            OBS_MEAN: obs_moments.mean[: self._obs_size],
            OBS_STD: obs_moments.scale[: self._obs_size],
        }
        return normaliser | self._traced.arrays(variables)

    def policy(self, variables: Variables, obs_moments: ObsMoments) -> Policy:
        """The deterministic policy, with its own copy of the weights.

        It keeps the first output for each action or choice. Any others serve only exploration.
        """
        arrays = self.arrays(variables, obs_moments)
        for name in self.spec.layers[-1].weights:
            arrays[name] = arrays[name][..., : self._action_outputs]
        copies = {name: np.array(array, np.float32, order="C") for name, array in arrays.items()}
        constant_inputs = np.flatnonzero(obs_moments.is_constant[: self._obs_size])
        return Policy(self.spec, copies, tuple(constant_inputs.tolist()))
