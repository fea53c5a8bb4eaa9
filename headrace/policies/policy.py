"""A trained policy as plain arrays and a description. It needs NumPy alone."""

import math
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.policies.layers import Arrays, Layer, decode_layers
from headrace.policies.nested import array_at, has_named_parts
from headrace.policies.spaces import Array, Obs, action_to_choice, choice_to_action

# What a policy remembers from step to step. Each array has a row for each env.
Carry = dict[str, Array]

OBS_MEAN = "obs_mean"
OBS_STD = "obs_std"

_CONSTANT_INPUTS = "constant_inputs"  # in policy.json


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
    # The key and shape of each array that it reads, if there are several. They are flattened and
    # concatenated in this order to `obs_shape`, and `obs_key` joins their keys with commas.
    obs_parts: tuple[tuple[str, tuple[int, ...]], ...] = ()

    @property
    def obs_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each array that it reads, by key, in the order of the network's inputs."""
        return dict(self.obs_parts) or {self.obs_key: self.obs_shape}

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
        x = self.normalise(arrays, self.flatten(obs))
        for layer in self.layers:
            x = layer.apply(arrays, x)
        return x, carry

    def flatten(self, obs: Obs) -> Array:
        """The arrays that it reads, side by side as [B, inputs]."""
        columns = [
            obs[key].reshape(len(obs[key]), math.prod(shape))
            for key, shape in self.obs_shapes.items()
        ]
        if len(columns) == 1:
            return columns[0]
        traced = (column for column in columns if not isinstance(column, np.ndarray))
        return next(traced, columns[0]).__array_namespace__().concatenate(columns, axis=1)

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

    It takes the env's own observation, however nested, or just the array that it reads. If it reads
    several, that is their concatenation. Given JAX values inside `jit`, `vmap` or `scan`, it
    computes in JAX.
    """

    spec: PolicySpec
    arrays: Arrays
    constant_inputs: tuple[int, ...] = ()  # the flat inputs that never varied in training

    @classmethod
    def from_description(cls, description: Mapping[str, Any], arrays: Arrays) -> "Policy":
        """The inverse of `description`."""
        values = {name: _as_tuples(value) for name, value in description.items()}
        constant_inputs = values.pop(_CONSTANT_INPUTS, ())
        return cls(PolicySpec(**values), arrays, constant_inputs)

    def description(self) -> dict[str, Any]:
        """The contents of policy.json. An optional field is left out while it has its default."""
        values = {}
        for field in fields(self.spec):
            value = getattr(self.spec, field.name)
            if field.default is MISSING or value != field.default:
                values[field.name] = value
        if self.constant_inputs:
            values[_CONSTANT_INPUTS] = self.constant_inputs
        return values

    def __call__(self, obs: Any) -> NDArray[Any]:
        spec = self.spec
        seen = _read_by_key(spec, obs) if _has_keys(spec, obs) else _split(spec, _as_array(obs))
        batch_shape = _common_batch_shape(spec, seen)
        count = math.prod(batch_shape)
        rows = {key: seen[key].reshape(count, *shape) for key, shape in spec.obs_shapes.items()}
        actions, _ = spec.step(self.arrays, rows, spec.initial_carry(count))
        return _to_env_actions(spec, actions, batch_shape)

    def __repr__(self) -> str:
        return f"Policy({self.spec.obs_shape} -> {len(self.spec.action_low)} actions)"


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def _has_keys(spec: PolicySpec, obs: Any) -> bool:
    """A list holds parts only if the env's own did, whose keys then begin with an index."""
    is_indexed = all(key.partition("/")[0].isdigit() for key in spec.obs_shapes)
    return has_named_parts(obs) or (is_indexed and isinstance(obs, list | tuple))


def _as_array(value: Any) -> Array:
    is_traced = any(kind.__name__ == "Tracer" for kind in type(value).__mro__)  # without JAX
    return value if is_traced else np.asarray(value, np.float32)


def _read_by_key(spec: PolicySpec, obs: Any) -> Obs:
    seen = {}
    for key in spec.obs_shapes:
        value = array_at(obs, key)
        if value is None:
            given = list(obs) if isinstance(obs, Mapping) else f"a {type(obs).__name__} without it"
            raise ValueError(f"the policy reads obs[{key!r}], and was given {given}")
        seen[key] = _as_array(value)
    return seen


def _split(spec: PolicySpec, whole: Array) -> Obs:
    """The arrays that the policy reads, from one of shape [..., *obs_shape]."""
    batch_shape = _batch_shape(whole, spec.obs_shape, spec.obs_key)
    flat = whole.reshape(*batch_shape, math.prod(spec.obs_shape))
    seen = {}
    start = 0
    for key, shape in spec.obs_shapes.items():
        end = start + math.prod(shape)
        seen[key] = flat[..., start:end].reshape(batch_shape + shape)
        start = end
    return seen


def _batch_shape(array: Array, shape: tuple[int, ...], key: str) -> tuple[int, ...]:
    batch_shape = array.shape[: array.ndim - len(shape)]
    if array.shape[len(batch_shape) :] != shape:
        raise ValueError(
            f"the policy takes observations of shape {shape}, not {array.shape}, as {key!r}"
        )
    return batch_shape


def _common_batch_shape(spec: PolicySpec, seen: Obs) -> tuple[int, ...]:
    shapes = {key: _batch_shape(seen[key], shape, key) for key, shape in spec.obs_shapes.items()}
    first, *others = shapes.values()
    if any(other != first for other in others):
        raise ValueError(f"the parts of the observation have different batch shapes: {shapes}")
    return first


def _to_env_actions(spec: PolicySpec, actions: Array, batch_shape: tuple[int, ...]) -> Array:
    """Maps rows of actions in [-1, 1] to the env's own bounds or integers."""
    if spec.choices:
        choices = int(spec.action_low[0]) + action_to_choice(actions, spec.choices)
        return choices.reshape(batch_shape)[()]  # a scalar for a single observation
    low, high = np.array([spec.action_low, spec.action_high], np.float32)
    scaled = (actions * ((high - low) / 2) + (high + low) / 2).clip(low, high)
    return scaled.reshape((*batch_shape, *spec.env_action_shape))
