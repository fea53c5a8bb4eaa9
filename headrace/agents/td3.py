"""TD3, from Fujimoto et al., "Addressing Function Approximation Error in Actor-Critic Methods"."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from headrace.agents.actor_critic import ActorCritic, Batch, Metrics
from headrace.agents.parts.critics import Critics
from headrace.agents.parts.state import State
from headrace.config.settings import Settings
from headrace.core.specs import EnvSpec

_TARGET_NOISE_CLIP = 2.5  # standard deviations
_SATURATED = 2.0  # past this the tanh has almost no slope, so an output is pulled back


class Td3(ActorCritic):
    def __init__(self, settings: Settings, spec: EnvSpec, critics: int = 2) -> None:
        super().__init__(settings, spec, outputs=spec.action_size)
        self._critics = Critics(settings, self._inputs.size + self._actions, critics)

    def init(self, key: Array) -> State:
        keys = jax.random.split(key)
        learned = {"policy": self._new_policy(keys[0]), "critics": self._critics.init(keys[1])}
        return self._new_state(learned, targets=("policy", "critics"))

    def critic_loss(
        self, critics: Any, state: State, batch: Batch, noise: Array
    ) -> tuple[Array, Array]:
        """The loss, and each row's TD error. `noise` is standard normal, [B, A]."""
        obs, next_obs, reward = self._scaled(state, batch)
        next_action = jnp.tanh(self._outputs(state.targets["policy"], next_obs))
        if spread := self._settings.target_noise:
            next_action += spread * noise.clip(-_TARGET_NOISE_CLIP, _TARGET_NOISE_CLIP)
        target = self._critics.target(
            state.targets["critics"], next_obs, next_action.clip(-1, 1), reward, batch["discount"]
        )
        misfit, errors = self._critics.losses(critics, obs, batch["action"], target)
        return (batch.get("weight", 1.0) * misfit).mean(), errors

    def policy_loss(self, policy: Any, state: State, batch: Batch) -> Array:
        obs = self._scaled(state, batch)[0]
        raw = self._outputs(policy, obs)
        value = self._critics.value(state.learned["critics"][:1], obs, jnp.tanh(raw))
        saturation = (jax.nn.relu(abs(raw) - _SATURATED) ** 2).mean(1)
        return (batch.get("weight", 1.0) * (saturation - value)).mean()

    def update(
        self, state: State, batch: Batch, key: Array, progress: Array
    ) -> tuple[State, Array, Metrics]:
        state, delay = self._measured(state, batch), self._settings.policy_delay
        noise = jax.random.normal(key, batch["action"].shape)
        (critic_loss, errors), gradient = jax.value_and_grad(self.critic_loss, has_aux=True)(
            state.learned["critics"], state, batch, noise
        )
        is_due = self._optimiser.steps_taken(state, "critics") % delay == 0
        state = self._optimiser.step(state, {"critics": gradient}, progress)

        def improve(state: State) -> tuple[State, Array]:
            loss, slope = jax.value_and_grad(self.policy_loss)(
                state.learned["policy"], state, batch
            )
            return self._optimiser.step(state, {"policy": slope}, progress), loss

        if delay == 1:
            state, policy_loss = improve(state)
        else:
            state, policy_loss = jax.lax.cond(is_due, improve, lambda s: (s, jnp.float32(0)), state)
        # Metrics are averaged over updates, in most of which the policy may rest.
        metrics = {"critic_loss": critic_loss, "policy_loss": delay * policy_loss}
        return state.with_targets_moved(self._settings.tau), errors, metrics
