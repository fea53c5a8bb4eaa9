"""TD3, from Fujimoto et al., "Addressing Function Approximation Error in Actor-Critic Methods"."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any, Self

from headrace.agents.actor_critic import ActorCritic, Batch, Metrics
from headrace.agents.algorithm import AgentContext, Sampler
from headrace.agents.deferred import Acted, Array, Arrays, PolicySpec, jax, jnp, parts, spaces
from headrace.config.declaration import AlgorithmOptions, option
from headrace.config.kinds import Count, Real
from headrace.core.errors import BadInput

_TARGET_NOISE_CLIP = 2.5  # standard deviations
_SATURATED = 2.0  # beyond this the tanh has almost no gradient, so a penalty pulls an output back


@dataclass(frozen=True)
class NoiseOptions(AlgorithmOptions):
    """The exploration noise of a deterministic policy. Each of an actor's envs has its own std."""

    noise_min: float = option(0.05, Real(0, 10), "exploration noise in an actor's least noisy env")
    noise_max: float = option(0.6, Real(0, 10), "exploration noise in an actor's noisiest env")

    def reconciled(self, given: Container[str]) -> Self:
        if self.noise_min <= self.noise_max:
            return self
        if "noise_min" in given:
            raise BadInput(f"noise_min: {self.noise_min:g} is above noise_max, {self.noise_max:g}.")
        return replace(self, noise_min=self.noise_max)


@dataclass(frozen=True)
class Td3Options(NoiseOptions):
    """The settings of what TD3 adds to DDPG."""

    target_noise: float = option(
        0.2, Real(0, 10), "target policy smoothing: the noise added to the target policy's action"
    )
    policy_delay: int = option(2, Count(1, 100), "critic updates for each policy update")


class Td3(ActorCritic):
    """A deterministic policy, with twin critics, a smoothed target and delayed policy updates."""

    options_class: type[AlgorithmOptions] = Td3Options
    critic_count = 2

    @staticmethod
    def sampler(options: NoiseOptions, policy_spec: PolicySpec) -> Sampler:
        """Actors add Gaussian noise, whose std rises evenly from their first env to their last."""

        def sample(
            arrays: Arrays, outputs: spaces.Array, noise: spaces.Array, ranks: spaces.Array
        ) -> Acted:
            std = options.noise_min + (options.noise_max - options.noise_min) * ranks
            return (policy_spec.to_actions(outputs) + std * noise).clip(-1, 1), {}

        return sample

    def __init__(self, options: Td3Options, context: AgentContext) -> None:
        super().__init__(context, outputs=context.spec.action_size)
        self._options = options
        input_size = self.inputs.size + self.action_size
        self._critics = parts.Critics(
            context.training, context.n_step, input_size, self.critic_count
        )

    def init(self, key: Array) -> parts.State:
        policy_key, critics_key = jax.random.split(key)
        learned = {
            "policy": self.new_policy(policy_key),
            "critics": self._critics.init(critics_key),
        }
        return self.new_state(learned, targets=("policy", "critics"))

    def critic_loss(
        self, critics: Any, state: parts.State, batch: Batch, noise: Array
    ) -> tuple[Array, Array]:
        """The loss, and each row's TD error. `noise` is standard normal, [B, A]."""
        obs, next_obs, reward = self.normalise(state, batch)
        next_action = jnp.tanh(self.policy_outputs(state.targets["policy"], next_obs))
        if self._options.target_noise:
            clipped_noise = noise.clip(-_TARGET_NOISE_CLIP, _TARGET_NOISE_CLIP)
            next_action += self._options.target_noise * clipped_noise
        target_q = self._critics.target(
            state.targets["critics"], next_obs, next_action.clip(-1, 1), reward, batch["discount"]
        )
        loss, td_errors = self._critics.losses(critics, obs, batch["action"], target_q)
        return (batch.get("weight", 1.0) * loss).mean(), td_errors

    def policy_loss(self, policy: Any, state: parts.State, batch: Batch) -> Array:
        """Minus the first critic's value, plus a penalty for saturating the tanh."""
        obs = self.normalise(state, batch).obs
        pre_tanh_action = self.policy_outputs(policy, obs)
        q = self._critics.value(state.learned["critics"][:1], obs, jnp.tanh(pre_tanh_action))
        saturation = (jax.nn.relu(abs(pre_tanh_action) - _SATURATED) ** 2).mean(1)
        return (batch.get("weight", 1.0) * (saturation - q)).mean()

    def update(
        self, state: parts.State, batch: Batch, key: Array, progress: Array
    ) -> tuple[parts.State, Array, Metrics]:
        delay = self._options.policy_delay
        state = self.update_moments(state, batch)
        noise = jax.random.normal(key, batch["action"].shape)
        (critic_loss, td_errors), critic_grads = jax.value_and_grad(self.critic_loss, has_aux=True)(
            state.learned["critics"], state, batch, noise
        )
        is_policy_due = self.optimiser.steps_taken(state, "critics") % delay == 0
        state = self.optimiser.step(state, {"critics": critic_grads}, progress)

        def update_policy(state: parts.State) -> tuple[parts.State, Array]:
            policy = state.learned["policy"]
            loss, grads = jax.value_and_grad(self.policy_loss)(policy, state, batch)
            return self.optimiser.step(state, {"policy": grads}, progress), loss

        def keep_policy(state: parts.State) -> tuple[parts.State, Array]:
            return state, jnp.float32(0)

        if delay == 1:
            state, policy_loss = update_policy(state)
        else:
            state, policy_loss = jax.lax.cond(is_policy_due, update_policy, keep_policy, state)
        # Metrics are averaged over updates, and only one in `delay` has a policy loss.
        metrics = {"critic_loss": critic_loss, "policy_loss": delay * policy_loss}
        return state.with_targets_updated(self.training.tau), td_errors, metrics
