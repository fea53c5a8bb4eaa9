"""The base class of the built-in algorithms."""

from __future__ import annotations

from typing import Any, NamedTuple

from headrace.agents.algorithm import AgentContext
from headrace.agents.deferred import Array, Arrays, Policy, jnp, parts
from headrace.config.declaration import AlgorithmOptions
from headrace.core.agent import Reads

Batch = dict[str, Array]  # the rows' fields and, with prioritised replay, an importance `weight`
Metrics = dict[str, Array]


class Normalised(NamedTuple):
    """A batch as the networks see it."""

    obs: Array  # [B, inputs.size]
    next_obs: Array
    reward: Array  # [B]


class ActorCritic:
    """A policy network over normalised observations, with scaled rewards and an optimiser.

    A subclass sets the class attributes that differ, and adds `sampler`, `init` and `update`.
    It then is an `Algorithm`, and its instances are `Agent`s.
    """

    options_class: type[AlgorithmOptions] = AlgorithmOptions
    reads = Reads.TRANSITIONS
    takes_discrete_actions = False
    extra_fields: tuple[parts.Field, ...] = ()
    max_gradient_norm: float | None = None

    def __init__(self, context: AgentContext, outputs: int, activation: str = "relu") -> None:
        training = context.training
        self.training = training
        self.action_size = context.spec.action_size
        self.inputs = parts.Inputs(context.task, context.spec)
        self.optimiser = parts.Optimiser(training, self.max_gradient_norm)
        self._module = parts.Mlp(training.policy_layers, outputs, activation, training.precision)
        self._network = parts.PolicyNetwork(self._module, self.inputs, parts.OBS_CLIP)
        self.policy_spec = self._network.spec

    def new_policy(self, key: Array) -> Any:
        """The initial weights of the policy network."""
        return self._module.init(key, jnp.zeros((1, self.inputs.policy_size)))

    def new_state(self, learned: parts.NamedWeights, targets: tuple[str, ...] = ()) -> parts.State:
        """The initial state for these weights, with a target network for each name in `targets`."""
        return parts.State(
            learned=learned,
            targets={name: learned[name] for name in targets},
            obs_moments=parts.Moments.empty(self.inputs.size),
            reward_moments=parts.Moments.empty(),
            optimiser=self.optimiser.init(learned),
        )

    def update_moments(
        self, state: parts.State, batch: Batch, mask: Array | None = None
    ) -> parts.State:
        """Adds a batch to the running statistics. Rows whose `mask` is 0 are left out."""
        obs = self.inputs.flatten(parts.observation(batch))
        return state._replace(
            obs_moments=state.obs_moments.add(obs, mask),
            reward_moments=state.reward_moments.add(abs(batch["reward"]), mask),
        )

    def normalise(self, state: parts.State, batch: Batch) -> Normalised:
        """Normalises a batch's observations, and scales its rewards."""

        def normalise_obs(prefix: str) -> Array:
            flat = self.inputs.flatten(parts.observation(batch, prefix))
            return state.obs_moments.normalise(flat)

        return Normalised(
            obs=normalise_obs("obs"),
            next_obs=normalise_obs("next_obs"),
            reward=batch["reward"] / parts.reward_scale(state.reward_moments),
        )

    def policy_outputs(self, policy: Any, obs: Array) -> Any:
        """Runs the policy network, with the weights `policy`, on its part of normalised `obs`."""
        return self._module.apply(policy, obs[:, : self.inputs.policy_size])

    def params(self, state: parts.State) -> parts.Params:
        return parts.Params(state.learned["policy"], state.obs_moments)

    def networks(self, state: parts.State) -> parts.State:
        return state._replace(optimiser={})

    def exploring(self, params: parts.Params) -> Arrays:
        return self._network.arrays(params.policy, params.obs_moments)

    def policy(self, params: parts.Params) -> Policy:
        return self._network.policy(params.policy, params.obs_moments)
