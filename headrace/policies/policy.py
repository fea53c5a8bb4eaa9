"""A trained policy as plain arrays and a description. It needs NumPy alone."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.policies.graph import Arrays, Graph, Node, Operand, namespace
from headrace.policies.mlp_graph import CARRY, OBS, OUTPUTS, mlp_graph
from headrace.policies.nested import array_at, has_named_parts
from headrace.policies.spaces import Array, Obs, action_to_choice

ACTION = "action"
OBS_MEAN = "obs_mean"
OBS_STD = "obs_std"

# Keys of policy.json.
_CONSTANT_INPUTS = "constant_inputs"
_GRAPH = "graph"


@dataclass(frozen=True)
class PolicySpec:
    """Everything about a policy but its weights. Its fields are those of policy.json.

    Its methods take batches, and compute in NumPy or in JAX, as the observation does.
    """

    obs_key: str
    obs_shape: tuple[int, ...]
    obs_clip: float  # in standard deviations
    hidden_layers: tuple[int, ...]
    activation: str  # this and `hidden_layers` describe a plain MLP, and are empty with a `graph`
    squash: str  # "tanh", or "argmax" for a discrete action
    action_low: tuple[float, ...]
    action_high: tuple[float, ...]
    control_period: float | None
    action_shape: tuple[int, ...] | None = None  # if the env does not take a vector
    # The key and shape of each array that it reads, if there are several. They are flattened and
    # concatenated in this order to `obs_shape`, and `obs_key` joins their keys with commas.
    obs_parts: tuple[tuple[str, tuple[int, ...]], ...] = ()
    graph: Graph | None = None  # the network, if it is not a plain MLP
    robot: str | None = None  # as in `EnvSpec`

    @property
    def obs_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each array that it reads, by key, in the order of the network's inputs."""
        return dict(self.obs_parts) or {self.obs_key: self.obs_shape}

    @property
    def env_action_shape(self) -> tuple[int, ...]:
        """The shape of one continuous action, as the env's `step` takes it."""
        return (len(self.action_low),) if self.action_shape is None else self.action_shape

    @property
    def choices(self) -> int | None:
        """How many choices a discrete action has. None if the actions are continuous."""
        if self.squash != "argmax":
            return None
        return int(self.action_high[0] - self.action_low[0]) + 1

    @cached_property
    def network(self) -> Graph:
        """From the normalised `OBS` to the `OUTPUTS`. With memory, a `CARRY` goes in and out."""
        if self.graph is not None:
            return self.graph
        outputs = self.choices or len(self.action_low)
        return mlp_graph(math.prod(self.obs_shape), self.hidden_layers, self.activation, outputs)

    @cached_property
    def carry_size(self) -> int:
        """How many numbers the policy remembers of an episode. 0 if it has no memory."""
        return dict(self.network.inputs).get(CARRY, 0)

    @cached_property
    def acting_graph(self) -> Graph:
        """The network between its normaliser and its squash: from the raw `OBS` to the `ACTION`."""
        network = self.network
        size = math.prod(self.obs_shape)
        nodes = [
            Node("centred", "subtract", (OBS, OBS_MEAN), size),
            Node("standardised", "divide", ("centred", OBS_STD), size),
            Node("raised", "maximum", ("standardised", -self.obs_clip), size),
            Node("normalised", "minimum", ("raised", self.obs_clip), size),
        ]

        def renamed(operand: Operand) -> Any:
            return "normalised" if operand == OBS else operand

        for node in network.nodes:
            nodes.append(node._replace(operands=tuple(map(renamed, node.operands))))
        results = {name: renamed(value) for name, value in network.outputs}
        nodes += self._squash_nodes(results.pop(OUTPUTS))
        outputs = {ACTION: nodes[-1].name, **results}
        return network._replace(nodes=tuple(nodes), outputs=tuple(outputs.items()))

    def _squash_nodes(self, outputs: str) -> list[Node]:
        if not self.choices:
            return [Node("squashed", "tanh", (outputs,), len(self.action_low))]
        return [  # as in `choice_to_action`
            Node("choice", "argmax", (outputs,), 1),
            Node("scaled", "multiply", ("choice", 2 / self.choices), 1),
            Node("squashed", "add", ("scaled", 1 / self.choices - 1), 1),
        ]

    def initial_carry(self, count: int) -> NDArray[np.float32]:
        """The carry of `count` envs at the start of an episode."""
        return np.zeros((count, self.carry_size), np.float32)

    def step(self, arrays: Arrays, obs: Obs, carry: Array) -> tuple[Array, Array]:
        """The deterministic actions, in [-1, 1], and the next carry."""
        outputs = self.acting_graph(arrays, {OBS: self.flatten(obs), CARRY: carry})
        return outputs[ACTION], outputs.get(CARRY, carry)

    def flatten(self, obs: Obs) -> Array:
        """The arrays that it reads, side by side as [B, inputs]."""
        columns = [
            obs[key].reshape(len(obs[key]), math.prod(shape))
            for key, shape in self.obs_shapes.items()
        ]
        if len(columns) == 1:
            return columns[0]
        return namespace(columns).concatenate(columns, axis=1)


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
        if _GRAPH in values:
            values[_GRAPH] = Graph.from_json(values[_GRAPH])
        constant_inputs = values.pop(_CONSTANT_INPUTS, ())
        return cls(PolicySpec(**values), arrays, constant_inputs)

    def description(self) -> dict[str, Any]:
        """The contents of policy.json. An optional field is left out while it has its default."""
        values = {}
        for field in fields(self.spec):
            value = getattr(self.spec, field.name)
            if field.default is MISSING or value != field.default:
                values[field.name] = value
        if self.spec.graph is not None:
            values[_GRAPH] = self.spec.graph.as_json()
        if self.constant_inputs:
            values[_CONSTANT_INPUTS] = self.constant_inputs
        return values

    def __call__(self, obs: Any) -> NDArray[Any]:
        if self.spec.carry_size:
            warnings.warn(
                "This policy has memory, and a plain call acts as at an episode's first step. Use "
                "`action, carry = policy.step(obs, carry)`, from `policy.initial_carry(n)`.",
                stacklevel=2,
            )
        rows, batch_shape = self._as_rows(obs)
        carry = self.spec.initial_carry(math.prod(batch_shape))
        actions, _ = self.spec.step(self.arrays, rows, carry)
        return _to_env_actions(self.spec, actions, batch_shape)

    def initial_carry(self, n: int = 1) -> NDArray[np.float32]:
        """What `n` envs remember at the start of an episode: zeros, with a row for each env."""
        return self.spec.initial_carry(n)

    def step(self, obs: Any, carry: Any) -> tuple[NDArray[Any], NDArray[np.float32]]:
        """The action and the next carry. The carry has a row for each observation, even a lone one.

        When an env's episode ends, set its row of the carry back to zeros.
        """
        rows, batch_shape = self._as_rows(obs)
        carry = _as_array(carry)
        shape = math.prod(batch_shape), self.spec.carry_size
        if carry.shape not in (shape, (*batch_shape, self.spec.carry_size)):
            raise ValueError(
                f"the carry has shape {carry.shape}, and these observations need {shape}. Start "
                f"from policy.initial_carry({shape[0]})."
            )
        actions, next_carry = self.spec.step(self.arrays, rows, carry.reshape(shape))
        return _to_env_actions(self.spec, actions, batch_shape), next_carry.reshape(carry.shape)

    def _as_rows(self, obs: Any) -> tuple[Obs, tuple[int, ...]]:
        """The arrays that it reads, with one batch axis, and the batch shape that they came in."""
        spec = self.spec
        seen = _read_by_key(spec, obs) if _has_keys(spec, obs) else _split(spec, _as_array(obs))
        batch_shape = _common_batch_shape(spec, seen)
        count = math.prod(batch_shape)
        rows = {key: seen[key].reshape(count, *shape) for key, shape in spec.obs_shapes.items()}
        return rows, batch_shape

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
