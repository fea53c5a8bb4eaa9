"""Soft Actor-Critic, from Haarnoja et al., "Soft Actor-Critic Algorithms and Applications"."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from headrace.agents.actor_critic import ActorCritic, Batch, Metrics
from headrace.agents.algorithm import AgentContext, Sampler
from headrace.agents.deferred import Acted, Array, Arrays, PolicySpec, jax, jnp, parts, spaces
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


def _mean_and_log_std(outputs: spaces.Array) -> tuple[spaces.Array, spaces.Array]:
    """Splits the policy network's [B, 2A] outputs, and squashes the log std into its range."""
    xp = outputs.__array_namespace__()
    action_size = outputs.shape[1] // 2
    share = (1 + xp.tanh((outputs[:, action_size:] + 1) / 2)) / 2
    return outputs[:, :action_size], _MIN_LOG_STD + (_MAX_LOG_STD - _MIN_LOG_STD) * share


class Sac(ActorCritic):
    """A tanh-Gaussian policy, twin critics and a learned temperature."""

    options_class = SacOptions

    @staticmethod
    def sampler(options: SacOptions, policy_spec: PolicySpec) -> Sampler:
        """Actors sample from the policy itself."""

        def sample(
            arrays: Arrays, outputs: spaces.Array, noise: spaces.Array, ranks: spaces.Array
        ) -> Acted:
            xp = outputs.__array_namespace__()
            mean, log_std = _mean_and_log_std(outputs)
            return xp.tanh(mean + xp.exp(log_std) * noise), {}

        return sample

    def __init__(self, options: SacOptions, context: AgentContext) -> None:
        super().__init__(context, outputs=2 * context.spec.action_size)
        self._options = options
        input_size = self.inputs.size + self.action_size
        self._critics = parts.Critics(context.training, context.n_step, input_size, count=2)

    def init(self, key: Array) -> parts.State:
        policy_key, critics_key = jax.random.split(key)
        learned = {
            "policy": self.new_policy(policy_key),
            "critics": self._critics.init(critics_key),
            "log_temperature": jnp.log(jnp.float32(self._options.initial_temperature)),
        }
        return self.new_state(learned, targets=("critics",))

    def _act(self, policy: Any, obs: Array, noise: Array) -> tuple[Array, Array]:
        """A reparameterised action, and its log probability."""
        mean, log_std = _mean_and_log_std(self.policy_outputs(policy, obs))
        return parts.squashed_gaussian(mean, log_std, noise)

    def losses(
        self, learned: parts.NamedWeights, state: parts.State, batch: Batch, noise: Array
    ) -> tuple[Metrics, Array, Metrics]:
        """The three losses, each row's TD error, and metrics. `noise` is [2, B, A].

        Each loss takes only its own weights from `learned`, and the others from `state`. So the
        gradient of their sum is the gradient of each.
        """
        frozen = state.learned
        temperature = jnp.exp(frozen["log_temperature"])
        obs, next_obs, reward = self.normalise(state, batch)

        next_action, next_log_prob = self._act(frozen["policy"], next_obs, noise[0])
        soft_reward = reward - batch["discount"] * temperature * next_log_prob
        target_q = self._critics.target(
            state.targets["critics"], next_obs, next_action, soft_reward, batch["discount"]
        )
        loss, td_errors = self._critics.losses(learned["critics"], obs, batch["action"], target_q)

        action, log_prob = self._act(learned["policy"], obs, noise[1])
        q = self._critics.value(frozen["critics"], obs, action)
        entropy = -jax.lax.stop_gradient(log_prob.mean()) / self.action_size
        entropy_gap = entropy - self._options.target_entropy

        weight = batch.get("weight", 1.0)
        losses = {
            "critic_loss": (weight * loss).mean(),
            "policy_loss": (weight * (temperature * log_prob - q)).mean(),
            "temperature_loss": learned["log_temperature"] * entropy_gap,
        }
        metrics = {"temperature": temperature, "entropy": entropy, "value": q.mean()}
        return losses, td_errors, metrics

    def update(
        self, state: parts.State, batch: Batch, key: Array, progress: Array
    ) -> tuple[parts.State, Array, Metrics]:
        state = self.update_moments(state, batch)
        noise = jax.random.normal(key, (2, *batch["action"].shape))

        def total_loss(learned: parts.NamedWeights) -> tuple[Any, tuple[Array, Metrics]]:
            losses, td_errors, metrics = self.losses(learned, state, batch, noise)
            return sum(losses.values()), (td_errors, losses | metrics)

        grads, (td_errors, metrics) = jax.grad(total_loss, has_aux=True)(state.learned)
        state = self.optimiser.step(state, grads, progress)
        return state.with_targets_updated(self.training.tau), td_errors, metrics
