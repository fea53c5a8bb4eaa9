"""Soft Actor-Critic, from Haarnoja et al., "Soft Actor-Critic Algorithms and Applications"."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from headrace.agents.actor_critic import ActorCritic
from headrace.agents.algorithm import Acted, Batch, Metrics
from headrace.agents.deferred import Array, jax, jnp, parts
from headrace.config.declaration import AlgorithmOptions, option
from headrace.config.kinds import Real

_MIN_LOG_STD = -5.0
_MAX_LOG_STD = 1.0


@dataclass(frozen=True)
class SacOptions(AlgorithmOptions):
    """The settings of SAC's entropy bonus."""

    initial_temperature: float = option(
        0.01, Real(0, 1000, above_low=True), "initial weight of the entropy bonus (alpha)"
    )
    target_entropy: float = option(
        -1.0, Real(-100, 0.69), "entropy for each action dimension that the temperature is tuned to"
    )


def _mean_and_log_std(outputs: Array) -> tuple[Array, Array]:
    """Splits the policy network's [B, 2A] outputs, and squashes the log std into its range."""
    action_size = outputs.shape[1] // 2
    share = (1 + jnp.tanh((outputs[:, action_size:] + 1) / 2)) / 2
    return outputs[:, :action_size], _MIN_LOG_STD + (_MAX_LOG_STD - _MIN_LOG_STD) * share


class Sac(ActorCritic):
    """A tanh-Gaussian policy, twin critics and a learned temperature."""

    Options = SacOptions
    outputs_per_action = 2
    _presets = ("sac",)

    def setup(self) -> None:
        atoms = self.settings.critic_atoms
        discount = self.settings.discount**self.settings.n_step
        self._critics = parts.Critics(self.critic_network(atoms), atoms, discount, count=2)

    def init(self, key: Array) -> parts.State:
        policy_key, critics_key = jax.random.split(key)
        learned = {
            "policy": self.new_policy(policy_key),
            "critics": self._critics.init(critics_key),
            "log_temperature": jnp.log(jnp.float32(self.options.initial_temperature)),
        }
        return self.new_state(learned, targets=("critics",))

    def explore(self, policy: Any, outputs: Array, noise: Array, ranks: Array) -> Acted:
        """Actors sample from the policy itself."""
        mean, log_std = _mean_and_log_std(outputs)
        return jnp.tanh(mean + jnp.exp(log_std) * noise), {}

    def sample(self, policy: Any, obs: Array, key: Array) -> tuple[Array, Array]:
        """A reparameterised action for normalised observations, and its log probability."""
        mean, log_std = _mean_and_log_std(self.policy_outputs(policy, obs))
        return parts.squashed_gaussian(mean, log_std, parts.standard_normal(key, mean.shape))

    def q_value(self, critics: Any, obs: Array, action: Array) -> Array:
        """The lowest of the critics' Q values, [B]."""
        return self._critics.value(critics, obs, action)

    def critic_loss(
        self, critics: Any, state: parts.State, batch: Batch, key: Array
    ) -> tuple[Array, Metrics]:
        """The loss, and metrics. Among those, `td_errors` has each row's priority."""
        temperature = jnp.exp(state.learned["log_temperature"])
        obs, next_obs, reward = self.normalise(state, batch)
        next_action, next_log_prob = self.sample(state.learned["policy"], next_obs, key)
        soft_reward = reward - batch["discount"] * temperature * next_log_prob
        target_q = self._critics.target(
            state.targets["critics"], next_obs, next_action, soft_reward, batch["discount"]
        )
        losses, td_errors = self._critics.losses(critics, obs, batch["action"], target_q)
        return (batch.get("weight", 1.0) * losses).mean(), {"td_errors": td_errors}

    def policy_loss(
        self, policy: Any, state: parts.State, batch: Batch, key: Array
    ) -> tuple[Array, Metrics]:
        """The loss, and metrics. The temperature follows their `entropy`, if they have one."""
        temperature = jnp.exp(state.learned["log_temperature"])
        obs = self.normalise(state, batch).obs
        action, log_prob = self.sample(policy, obs, key)
        q = self.q_value(state.learned["critics"], obs, action)
        entropy = -log_prob.mean() / self.action_size
        metrics = {"temperature": temperature, "entropy": entropy, "value": q.mean()}
        return (batch.get("weight", 1.0) * (temperature * log_prob - q)).mean(), metrics

    def update(
        self, state: parts.State, batch: Batch, key: Array, progress: Array
    ) -> tuple[parts.State, Array | None, Metrics]:
        state = self.update_moments(state, batch)
        critic_key, policy_key = jax.random.split(key)
        critic_grads, critic_metrics = self._critic_gradient(state, batch, critic_key)
        policy_grads, policy_metrics = self._policy_gradient(state, batch, policy_key)
        metrics = critic_metrics | policy_metrics
        target_entropy = self.options.target_entropy
        entropy_gap = jnp.float32(metrics.get("entropy", target_entropy) - target_entropy)
        metrics["temperature_loss"] = state.learned["log_temperature"] * entropy_gap
        grads = {"critics": critic_grads, "policy": policy_grads, "log_temperature": entropy_gap}
        state = self.apply_gradients(state, grads, progress)
        td_errors = metrics.pop("td_errors", None)
        return state.with_targets_updated(self.settings.tau), td_errors, metrics
