"""Makes an algorithm into the agent that a learner runs, and derives how its policy acts."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from headrace.agents.algorithm import Algorithm, Batch, Metrics
from headrace.agents.networks.networks import Networks
from headrace.agents.parts.moments import OBS_CLIP, Moments
from headrace.agents.parts.state import State
from headrace.agents.tracing.traced import Traced
from headrace.core.agent import Reads
from headrace.core.errors import BadInput
from headrace.core.specs import Field, trajectory_layout
from headrace.policies.exploring import NEXT_CARRY, NOISE, RANKS, Exploration
from headrace.policies.graph import Arrays
from headrace.policies.mlp_graph import CARRY, OBS, OUTPUTS, as_mlp
from headrace.policies.policy import ACTION, OBS_MEAN, OBS_STD, Policy, PolicySpec
from headrace.policies.spaces import action_to_choice, choice_to_action
from headrace.system.origins import place_of

Named = dict[str, Array]


class Params(NamedTuple):
    """What acting needs of a state."""

    exploring: Arrays  # the weights of the actors' graph
    network: Arrays  # those of the saved policy's
    obs_moments: Moments


class AlgorithmAgent:
    """Implements `TrajectoryAgent`, for an algorithm that has been built for one env."""

    def __init__(self, algorithm: Algorithm, networks: Networks) -> None:
        self.algorithm = algorithm
        self.fast_algorithm: Algorithm | None = None  # the same, on networks with an `MlpRunner`
        self.reads = Reads(algorithm.reads)
        self.network_set = networks
        self.env_spec = networks.inputs.env_spec
        self._obs_size = networks.inputs.policy_size
        self._action_outputs = self.env_spec.choices or self.env_spec.action_size

    def init(self, key: Array) -> State:
        return self.algorithm.init(key)

    def prepare(self, state: State, trajectories: Batch) -> tuple[State, Batch]:
        trajectories = self._with_choices(trajectories)
        return self._fast(lambda algorithm: algorithm.prepare(state, trajectories))

    def update(
        self, state: State, batch: Batch, key: Array, progress: Array
    ) -> tuple[State, Array | None, Metrics]:
        if self.reads == Reads.TRANSITIONS:
            batch = self._with_choices(batch)
        return self._fast(lambda algorithm: algorithm.update(state, batch, key, progress))

    def _fast[Result](self, step: Callable[[Algorithm], Result]) -> Result:
        """Traces a step on the fast networks, unless it differentiates as they cannot.

        They have no forward mode and no second derivative. Any other error comes again below.
        """
        if self.fast_algorithm:
            with suppress(TypeError, ValueError, NotImplementedError):
                return step(self.fast_algorithm)
        return step(self.algorithm)

    def _with_choices(self, rows: Batch) -> Batch:
        """A row holds a discrete action as a number in [-1, 1], and an algorithm gets its index."""
        if not self.env_spec.choices:
            return rows
        return rows | {ACTION: action_to_choice(rows[ACTION][..., 0], self.env_spec.choices)}

    def networks(self, state: State) -> State:
        return state._replace(optimiser={})

    def params(self, state: State) -> Params:
        policy = state.learned["policy"]
        moments = jax.tree.map(lambda x: x[: self._obs_size] if x.ndim else x, state.obs_moments)
        exploring = self._traced_exploration.arrays((policy, moments))
        return Params(exploring, self._traced_network.arrays(policy), moments)

    def exploring(self, params: Params) -> Arrays:
        return {name: np.asarray(array) for name, array in params.exploring.items()}

    def policy(self, params: Params) -> Policy:
        """The deterministic policy, with its own copy of the weights."""
        moments = params.obs_moments
        arrays = {OBS_MEAN: moments.mean, OBS_STD: moments.scale, **params.network}
        copies = {name: np.array(array, np.float32, order="C") for name, array in arrays.items()}
        return Policy(self.policy_spec, copies, tuple(np.flatnonzero(moments.is_constant).tolist()))

    @cached_property
    def abstract_state(self) -> State:
        """The shapes and types of the state."""
        with jax.enable_x64(False):
            return jax.eval_shape(self.init, np.zeros(2, np.uint32))

    @cached_property
    def policy_spec(self) -> PolicySpec:
        env_spec = self.env_spec
        unit_bounds = (-1.0,) * env_spec.action_size, (1.0,) * env_spec.action_size
        low, high = env_spec.action_bounds or unit_bounds
        shapes = self.network_set.inputs.policy_shapes
        parts = tuple(shapes.items())
        has_several = len(parts) > 1
        graph = self._traced_network.graph
        mlp = as_mlp(graph)
        hidden_layers, activation = mlp or ((), "")
        return PolicySpec(
            obs_key=",".join(shapes),
            obs_shape=(self._obs_size,) if has_several else parts[0][1],
            obs_parts=parts if has_several else (),
            obs_clip=OBS_CLIP,
            hidden_layers=hidden_layers,
            activation=activation,
            graph=None if mlp else graph,
            squash="argmax" if env_spec.choices else "tanh",
            action_low=low,
            action_high=high,
            control_period=env_spec.control_period,
            action_shape=env_spec.action_shape,
            robot=env_spec.robot,
        )

    @cached_property
    def exploration(self) -> Exploration:
        traced = self._traced_exploration
        shapes = traced.output_shapes.items()
        fields = [(name, shape) for name, shape in shapes if name not in (ACTION, NEXT_CARRY)]
        return Exploration(self.policy_spec, traced.graph, tuple(fields))

    @property
    def extra_fields(self) -> tuple[Field, ...]:
        return tuple(Field(*field) for field in self.exploration.field_shapes)

    @cached_property
    def _traced_network(self) -> Traced:
        sizes = {OBS: self._obs_size, CARRY: self.network_set.policy.carry_size}
        return Traced(self._run_network, self.abstract_state.learned["policy"], sizes)

    def _run_network(self, policy: Any, inputs: Named) -> Named:
        """It keeps the first output for each action or choice. Others serve only exploration."""
        outputs, carry = self.network_set.policy.step(policy, inputs[OBS], inputs[CARRY])
        results = {OUTPUTS: outputs[:, : self._action_outputs]}
        return results | {CARRY: carry} if carry.size else results

    @cached_property
    def _traced_exploration(self) -> Traced:
        moments = jax.eval_shape(lambda: Moments.empty(self._obs_size))
        sizes = {
            OBS: self._obs_size,
            NOISE: self._action_outputs,
            RANKS: 1,
            CARRY: self.network_set.policy.carry_size,
        }
        return Traced(self._explore, (self.abstract_state.learned["policy"], moments), sizes)

    def _explore(self, weights: tuple[Any, Moments], inputs: Named) -> Named:
        """With memory, a row also gets the carry that its step began with."""
        policy, moments = weights
        obs = moments.normalise(inputs[OBS])
        outputs, carry = self.network_set.policy.step(policy, obs, inputs[CARRY])
        acted = self.algorithm.explore(policy, outputs, inputs[NOISE], inputs[RANKS])
        if problem := self._problem_with(acted):
            raise BadInput(f"algo: {place_of(self.algorithm.explore)} {problem}")
        action, fields = acted
        if choices := self.env_spec.choices:
            action = choice_to_action(action[:, None].astype(jnp.float32), choices)
        results = {ACTION: action.clip(-1, 1), **fields}
        return results | {CARRY: inputs[CARRY], NEXT_CARRY: carry} if carry.size else results

    def _problem_with(self, acted: Any) -> str | None:
        """What is wrong with the result of `explore` for one env, if anything."""
        if not (isinstance(acted, tuple) and len(acted) == 2 and isinstance(acted[1], dict)):
            return "must return (actions, fields), where fields is a dict that may be empty."
        action, fields = acted
        shape = (1,) if self.env_spec.choices else (1, self.env_spec.action_size)
        if jnp.shape(action) != shape:
            return f"gave actions of shape {jnp.shape(action)} for one env. Give {shape}."
        taken = {*trajectory_layout(self.env_spec).offsets, "weight", CARRY, NEXT_CARRY}
        for name, field in fields.items():
            if name in taken or not str(name).isidentifier():
                return f"gave a field called {name!r}, which a row cannot take. Rename it."
            if jnp.shape(field)[:1] != (1,) or not math.prod(jnp.shape(field)):
                return f"gave {name} the shape {jnp.shape(field)} for one env. Give (1, ...)."
        return None
