"""What the algorithms share: a policy network over normalised observations, and scaled rewards."""

from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array

from headrace.agents.networks.mlp import Inputs, Mlp
from headrace.agents.parts.critics import reward_scale
from headrace.agents.parts.moments import Moments
from headrace.agents.parts.optimiser import Optimiser
from headrace.agents.parts.state import Params, Parts, State
from headrace.config.settings import Settings
from headrace.core.specs import EnvSpec, Field, observation
from headrace.policies.policy import Arrays, Policy

Batch = dict[str, Array]  # a row's fields, and maybe an importance `weight`
Metrics = dict[str, Array]


class ActorCritic:
    reads: Literal["transitions", "trajectories"] = "transitions"
    extra_fields: tuple[Field, ...] = ()
    max_gradient_norm: float | None = None

    def __init__(
        self, settings: Settings, spec: EnvSpec, outputs: int, activation: str = "relu"
    ) -> None:
        self._settings, self._actions = settings, spec.action_size
        self._inputs = Inputs(settings, spec)
        self._policy = Mlp(settings.policy_layers, outputs, activation, settings.precision)
        self._optimiser = Optimiser(settings, self.max_gradient_norm)
        self.policy_spec = self._inputs.policy_spec(self._policy)

    def _new_policy(self, key: Array) -> Any:
        return self._policy.init(key, jnp.zeros((1, self._inputs.policy_size)))

    def _new_state(self, learned: Parts, targets: tuple[str, ...] = ()) -> State:
        moments = Moments.empty(self._inputs.size), Moments.empty()
        slow = {name: learned[name] for name in targets}
        return State(learned, slow, *moments, self._optimiser.init(learned))

    def _measured(self, state: State, batch: Batch, counted: Array | None = None) -> State:
        obs = self._inputs.flatten(observation(batch))
        return state._replace(
            obs_moments=state.obs_moments.add(obs, counted),
            reward_moments=state.reward_moments.add(abs(batch["reward"]), counted),
        )

    def _scaled(self, state: State, batch: Batch) -> tuple[Array, Array, Array]:
        """Normalised `obs` and `next_obs`, and the scaled reward."""
        obs, next_obs = (
            state.obs_moments.normalise(self._inputs.flatten(observation(batch, side)))
            for side in ("obs", "next_obs")
        )
        return obs, next_obs, batch["reward"] / reward_scale(state.reward_moments)

    def _outputs(self, policy: Any, obs: Array) -> Any:
        return self._policy.apply(policy, obs[:, : self._inputs.policy_size])

    def params(self, state: State) -> Params:
        return Params(state.learned["policy"], state.obs_moments)

    def networks(self, state: State) -> State:
        return state._replace(optimiser={})

    def exploring(self, params: Params) -> Arrays:
        return self._inputs.arrays(self._policy, params.policy, params.obs_moments)

    def policy(self, params: Params) -> Policy:
        """Its action is the tanh of the network's first outputs, or the top choice."""
        arrays = self._inputs.arrays(self._policy, params.policy, params.obs_moments)
        for name in ("kernel", "bias"):
            last = f"{name}_{len(self._policy.hidden)}"
            arrays[last] = arrays[last][..., : self.policy_spec.choices or self._actions]
        own = {name: np.array(array, np.float32, order="C") for name, array in arrays.items()}
        return Policy(self.policy_spec, own)
