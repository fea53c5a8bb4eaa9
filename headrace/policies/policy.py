"""A trained policy as plain arrays and a description. It needs NumPy alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.core.specs import Obs, action_to_choice, choice_to_action

Arrays = dict[str, Any]  # obs_mean, obs_std, and kernel_N and bias_N for each layer


@dataclass(frozen=True)
class PolicySpec:
    """Everything about a policy but its numbers. It is saved as JSON."""

    obs_key: str
    obs_shape: tuple[int, ...]
    obs_clip: float  # in standard deviations
    hidden_layers: tuple[int, ...]
    activation: str  # "relu" or "tanh"
    squash: str  # "tanh", or "argmax" for a discrete action
    action_low: tuple[float, ...]
    action_high: tuple[float, ...]
    control_period: float | None

    @property
    def choices(self) -> int | None:
        is_discrete = self.squash == "argmax"
        return int(self.action_high[0] - self.action_low[0]) + 1 if is_discrete else None

    def normalise(self, arrays: Arrays, x: Any) -> Any:
        return ((x - arrays["obs_mean"]) / arrays["obs_std"]).clip(-self.obs_clip, self.obs_clip)

    def activate(self, x: Any) -> Any:
        return x.__array_namespace__().tanh(x) if self.activation == "tanh" else x.clip(0, np.inf)

    def outputs(self, arrays: Arrays, obs: Obs) -> Any:
        """The network's, for a batch, in NumPy or JAX as the observation is."""
        x = obs[self.obs_key]
        x = self.normalise(arrays, x.reshape(len(x), arrays["obs_mean"].size))
        for n in range(len(self.hidden_layers) + 1):
            if n:
                x = self.activate(x)
            x = x @ arrays[f"kernel_{n}"]
            x += arrays[f"bias_{n}"]
        return x

    def act(self, arrays: Arrays, obs: Obs) -> Any:
        """Deterministic actions in [-1, 1]."""
        return self.to_actions(self.outputs(arrays, obs))

    def to_actions(self, x: Any) -> Any:
        """The deterministic actions for the network's outputs `x`."""
        if self.choices:
            return choice_to_action(x.argmax(1, keepdims=True), self.choices).astype(x.dtype)
        return x.__array_namespace__().tanh(x)


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """Maps raw observations, single or batched, to the actions that the env's `step` takes.

    It takes the env's own dict of observations, or just the array that it reads. Given JAX values
    inside `jit`, `vmap` or `scan`, it computes in JAX.
    """

    spec: PolicySpec
    arrays: Arrays

    def __call__(self, obs: Any) -> NDArray[Any]:
        key, shape = self.spec.obs_key, self.spec.obs_shape
        if isinstance(obs, Mapping):
            if key not in obs:
                raise ValueError(f"the policy reads obs[{key!r}], and was given {list(obs)}")
            obs = obs[key]
        is_traced = any(kind.__name__ == "Tracer" for kind in type(obs).__mro__)
        x = obs if is_traced else np.asarray(obs, np.float32)
        batch = x.shape[: x.ndim - len(shape)]
        if x.shape[len(batch) :] != shape:
            raise ValueError(f"the policy takes observations of shape {shape}, not {x.shape}")
        actions = self.spec.act(self.arrays, {key: x.reshape(-1, *shape)})
        if choices := self.spec.choices:
            first = int(self.spec.action_low[0])
            return (first + action_to_choice(actions, choices)).reshape(batch)[()]
        low, high = np.array([self.spec.action_low, self.spec.action_high], np.float32)
        actions = (actions * ((high - low) / 2) + (high + low) / 2).clip(low, high)
        return actions.reshape(*batch, len(self.spec.action_low))

    def __repr__(self) -> str:
        return f"Policy({self.spec.obs_shape} -> {len(self.spec.action_low)} actions)"
