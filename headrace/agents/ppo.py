"""PPO, from Schulman et al., "Proximal Policy Optimization Algorithms", on lagging trajectories.

Actors may collect a rollout with older weights. So the clip keeps the policy near the proximal
policy, the one at the start of the rollout's epochs, and an importance weight corrects for the lag,
as in Hilton et al., "Batch size-invariance for policy optimization". Clipping around the policy
that collected the rows would pull back towards it, and takes twice the steps on Ant.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from headrace.agents.actor_critic import ActorCritic, Batch, Metrics
from headrace.agents.algorithm import AgentContext, Sampler
from headrace.agents.deferred import Acted, Array, Arrays, PolicySpec, jax, jnp, parts, spaces
from headrace.agents.densities import normal_log_density
from headrace.config.declaration import AlgorithmOptions, option
from headrace.config.kinds import Real
from headrace.core.agent import Reads

_PRE_TANH_ACTION = "draw"  # the row field's stored name; for a discrete action it holds the index
_MAX_LOG_RATIO = 3.0  # so that one outlier cannot dominate a batch
_MAX_LAG_WEIGHT = 5.0


@dataclass(frozen=True)
class PpoOptions(AlgorithmOptions):
    """The settings of PPO's loss and of its initial exploration."""

    clip_range: float = option(
        0.2, Real(0, 1, above_low=True), "how far the probability ratio may move from 1 (epsilon)"
    )
    gae_lambda: float = option(0.95, Real(0, 1), "lambda of generalised advantage estimation")
    entropy_cost: float = option(0.0, Real(0, 100), "weight of the entropy bonus")
    initial_std: float = option(
        0.6,
        Real(0, 10, above_low=True),
        "initial standard deviation of continuous actions, before the tanh",
    )


def gae(td_errors: Array, decay: Array) -> Array:
    """Generalised advantage estimates. Both arguments and the result are [T, N].

    `decay` is lambda times the discount, and 0 where an episode ends.
    """

    def step_back(next_advantage: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        td_error_t, decay_t = step
        advantage = td_error_t + decay_t * next_advantage
        return advantage, advantage

    last = jnp.zeros_like(td_errors[0])
    _, advantages = jax.lax.scan(step_back, last, (td_errors, decay), reverse=True)
    return advantages


def _sample_gaussian(
    arrays: Arrays, mean: spaces.Array, noise: spaces.Array, ranks: spaces.Array
) -> Acted:
    xp = mean.__array_namespace__()
    log_std = arrays["log_std"]
    pre_tanh_action = mean + xp.exp(log_std) * noise
    action = xp.tanh(pre_tanh_action)
    log_prob = normal_log_density(noise, log_std).sum(1)
    return action, {_PRE_TANH_ACTION: pre_tanh_action, "log_prob": log_prob}


def _sample_categorical(
    arrays: Arrays, outputs: spaces.Array, noise: spaces.Array, ranks: spaces.Array
) -> Acted:
    """Samples by the Gumbel-max trick: `noise` is Gumbel."""
    xp = outputs.__array_namespace__()
    logits = outputs - outputs.max(1, keepdims=True)
    choice = (logits + noise).argmax(1, keepdims=True)
    log_prob = xp.take_along_axis(logits, choice, axis=1)[:, 0] - xp.log(xp.exp(logits).sum(1))
    index = choice.astype(xp.float32)
    action = spaces.choice_to_action(index, logits.shape[1])
    return action, {_PRE_TANH_ACTION: index, "log_prob": log_prob}


class Ppo(ActorCritic):
    """A tanh-Gaussian or categorical policy, and a state-value critic."""

    options_class = PpoOptions
    reads = Reads.TRAJECTORIES
    takes_discrete_actions = True
    max_gradient_norm = 1.0

    @staticmethod
    def sampler(options: PpoOptions, policy_spec: PolicySpec) -> Sampler:
        """Actors sample from the policy, and add the sample and its log probability to the row."""
        return _sample_categorical if policy_spec.choices else _sample_gaussian

    def __init__(self, options: PpoOptions, context: AgentContext) -> None:
        spec = context.spec
        super().__init__(context, outputs=spec.choices or spec.action_size, activation="tanh")
        self.extra_fields = (
            parts.Field(_PRE_TANH_ACTION, (spec.action_size,)),
            parts.Field("log_prob"),
        )
        self._options = options
        self._is_discrete = spec.choices is not None
        self._critic = parts.Mlp(self.training.critic_layers, 1, "tanh", self.training.precision)

    def init(self, key: Array) -> parts.State:
        policy_key, critic_key = jax.random.split(key)
        policy = self.new_policy(policy_key)
        if not self._is_discrete:
            log_std = math.log(self._options.initial_std)
            policy["params"]["log_std"] = jnp.full(self.action_size, log_std, jnp.float32)
        critic = self._critic.init(critic_key, jnp.zeros((1, self.inputs.size)))
        return self.new_state({"policy": policy, "critic": critic})

    def _distribution(self, policy: Any, obs: Array) -> parts.Gaussian | parts.Categorical:
        outputs = self.policy_outputs(policy, obs)
        if self._is_discrete:
            return parts.Categorical(outputs)
        return parts.Gaussian(outputs, policy["params"]["log_std"])

    def value(self, critic: Any, obs: Array) -> Array:
        """The critic's estimate for normalised observations, [B]."""
        outputs: Any = self._critic.apply(critic, obs)
        return jnp.squeeze(outputs, 1)

    def prepare(self, state: parts.State, trajectories: Batch) -> tuple[parts.State, Batch]:
        """Computes a rollout's advantages and value targets, once for all its epochs."""
        shape = trajectories["reward"].shape
        rows = {name: jax.lax.collapse(x, 0, 2) for name, x in trajectories.items()}
        valid = rows["valid"]
        state = self.update_moments(state, rows, valid)
        obs, next_obs, reward = self.normalise(state, rows)
        # This brings the values into the range of a new network's outputs.
        reward /= math.sqrt(parts.horizon(self.training.discount))

        value = self.value(state.learned["critic"], obs)
        next_value = self.value(state.learned["critic"], next_obs)
        td_errors = valid * (parts.td_target(reward, rows["discount"], next_value) - value)
        decay = self._options.gae_lambda * rows["discount"] * (1 - rows["truncated"])
        advantage = gae(td_errors.reshape(shape), decay.reshape(shape)).ravel()
        count = jnp.maximum(valid.sum(), 1)
        centred = valid * (advantage - advantage.sum() / count)

        proximal = self._distribution(state.learned["policy"], obs)
        proximal_log_prob = proximal.log_prob(rows[_PRE_TANH_ACTION])
        log_lag_weight = proximal_log_prob - rows["log_prob"]
        lag_weight = jnp.exp(jnp.minimum(log_lag_weight, math.log(_MAX_LAG_WEIGHT)))
        return state, {
            "obs": obs,
            "valid": valid,
            "pre_tanh_action": rows[_PRE_TANH_ACTION],
            "log_prob": rows["log_prob"],
            "proximal_log_prob": proximal_log_prob,
            "advantage": lag_weight * centred / jnp.sqrt((centred**2).sum() / count + 1e-12),
            "target": value + advantage,
        }

    def losses(
        self, learned: parts.NamedWeights, batch: Batch, key: Array
    ) -> tuple[Metrics, Metrics]:
        """The two losses and the metrics, on a batch of `prepare`'s columns."""
        valid = batch["valid"]
        clip_range = self._options.clip_range
        distribution = self._distribution(learned["policy"], batch["obs"])
        log_prob = distribution.log_prob(batch["pre_tanh_action"])
        ratio = jnp.exp(jnp.minimum(log_prob - batch["proximal_log_prob"], _MAX_LOG_RATIO))
        behaviour_log_ratio = jnp.minimum(log_prob - batch["log_prob"], _MAX_LOG_RATIO)
        clipped_ratio = ratio.clip(1 - clip_range, 1 + clip_range)
        surrogate = jnp.minimum(ratio * batch["advantage"], clipped_ratio * batch["advantage"])
        entropy = (valid * distribution.entropy(key)).mean()
        value = self.value(learned["critic"], batch["obs"])
        losses = {
            "policy_loss": -surrogate.mean() - self._options.entropy_cost * entropy,
            "critic_loss": (valid * (value - batch["target"]) ** 2).mean(),
        }
        metrics = {
            "entropy": entropy / self.action_size,
            "value": (valid * value).mean(),
            "kl": (valid * (jnp.expm1(behaviour_log_ratio) - behaviour_log_ratio)).mean(),
            "clipped_share": (valid * (ratio != clipped_ratio)).mean(),
        }
        return losses, metrics

    def update(
        self, state: parts.State, batch: Batch, key: Array, progress: Array
    ) -> tuple[parts.State, None, Metrics]:
        def total_loss(learned: parts.NamedWeights) -> tuple[Any, Metrics]:
            losses, metrics = self.losses(learned, batch, key)
            return sum(losses.values()), losses | metrics

        grads, metrics = jax.grad(total_loss, has_aux=True)(state.learned)
        return self.optimiser.step(state, grads, progress), None, metrics

    def exploring(self, params: parts.Params) -> Arrays:
        arrays = super().exploring(params)
        if not self._is_discrete:
            arrays["log_std"] = params.policy["params"]["log_std"]
        return arrays
