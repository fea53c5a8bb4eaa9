"""A trained policy as plain arrays and a description. It needs NumPy alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.policies.layers import Arrays, Layer, decode_layers
from headrace.policies.spaces import Array, Obs, action_to_choice, choice_to_action

# What a policy remembers from step to step. Each array has a row for each env.
Carry = dict[str, Array]

OBS_MEAN = "obs_mean"
OBS_STD = "obs_std"


@dataclass(frozen=True)
class PolicySpec:
    """Everything about a policy but its weights. Its fields are those of policy.json.

    Its methods take batches, and compute in NumPy or in JAX, as the observation does.
    """

    obs_key: str
    obs_shape: tuple[int, ...]
    obs_clip: float  # in standard deviations
    hidden_layers: tuple[int, ...]
    activation: str  # with `hidden_layers`, the stored form of `layers`
    squash: str  # "tanh", or "argmax" for a discrete action
    action_low: tuple[float, ...]
    action_high: tuple[float, ...]
    control_period: float | None
    action_shape: tuple[int, ...] | None = None  # if the env does not take a vector

    @property
    def env_action_shape(self) -> tuple[int, ...]:
        """The shape of one continuous action, as the env's `step` takes it."""
        return (len(self.action_low),) if self.action_shape is None else self.action_shape

    @property
    def layers(self) -> tuple[Layer, ...]:
        """The network, from normalised observations to outputs."""
        return decode_layers(len(self.hidden_layers), self.activation)

    @property
    def choices(self) -> int | None:
        """How many choices a discrete action has. None if the actions are continuous."""
        if self.squash != "argmax":
            return None
        return int(self.action_high[0] - self.action_low[0]) + 1

    def initial_carry(self, count: int) -> Carry:
        """The carry of `count` envs at the start of an episode. A feed-forward network has none."""
        return {}

    def step(self, arrays: Arrays, obs: Obs, carry: Carry) -> tuple[Array, Carry]:
        """The deterministic actions, in [-1, 1], and the next carry."""
        outputs, carry = self.outputs(arrays, obs, carry)
        return self.to_actions(outputs), carry

    def outputs(self, arrays: Arrays, obs: Obs, carry: Carry) -> tuple[Array, Carry]:
        """The network's outputs, and the next carry."""
        seen = obs[self.obs_key]
        x = self.normalise(arrays, seen.reshape(len(seen), arrays[OBS_MEAN].size))
        for layer in self.layers:
            x = layer.apply(arrays, x)
        return x, carry

    def normalise(self, arrays: Arrays, flat_obs: Array) -> Array:
        standardised = (flat_obs - arrays[OBS_MEAN]) / arrays[OBS_STD]
        return standardised.clip(-self.obs_clip, self.obs_clip)

    def to_actions(self, outputs: Array) -> Array:
        """The deterministic actions, in [-1, 1], for the network's outputs."""
        if self.choices:
            choice = outputs.argmax(1, keepdims=True)
            return choice_to_action(choice, self.choices).astype(outputs.dtype)
        return outputs.__array_namespace__().tanh(outputs)


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """Maps raw observations, single or batched, to the actions that the env's `step` takes.

    It takes the env's own dict of observations, or just the array that it reads. Given JAX values
    inside `jit`, `vmap` or `scan`, it computes in JAX.
    """

    spec: PolicySpec
    arrays: Arrays

    def __call__(self, obs: Any) -> NDArray[Any]:
        spec = self.spec
        seen = _read_observation(obs, spec.obs_key)
        batch_shape = seen.shape[: seen.ndim - len(spec.obs_shape)]
        if seen.shape[len(batch_shape) :] != spec.obs_shape:
            raise ValueError(
                f"the policy takes observations of shape {spec.obs_shape}, not {seen.shape}"
            )
        rows = seen.reshape(-1, *spec.obs_shape)
        actions, _ = spec.step(self.arrays, {spec.obs_key: rows}, spec.initial_carry(len(rows)))
        return _to_env_actions(spec, actions, batch_shape)

    def __repr__(self) -> str:
        return f"Policy({self.spec.obs_shape} -> {len(self.spec.action_low)} actions)"


def _read_observation(obs: Any, key: str) -> Array:
    if isinstance(obs, Mapping):
        if key not in obs:
            raise ValueError(f"the policy reads obs[{key!r}], and was given {list(obs)}")
        obs = obs[key]
    is_traced = any(kind.__name__ == "Tracer" for kind in type(obs).__mro__)  # without JAX
    return obs if is_traced else np.asarray(obs, np.float32)


def _to_env_actions(spec: PolicySpec, actions: Array, batch_shape: tuple[int, ...]) -> Array:
    """Maps rows of actions in [-1, 1] to the env's own bounds or integers."""
    if spec.choices:
        choices = int(spec.action_low[0]) + action_to_choice(actions, spec.choices)
        return choices.reshape(batch_shape)[()]  # a scalar for a single observation
    low, high = np.array([spec.action_low, spec.action_high], np.float32)
    scaled = (actions * ((high - low) / 2) + (high + low) / 2).clip(low, high)
    return scaled.reshape((*batch_shape, *spec.env_action_shape))
