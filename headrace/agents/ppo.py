"""PPO, from Schulman et al., "Proximal Policy Optimization Algorithms", on lagging trajectories.

Actors may collect a rollout with older weights. So the clip keeps the policy near the proximal
policy, the one at the start of the rollout's epochs, and an importance weight corrects for the lag,
as in Hilton et al., "Batch size-invariance for policy optimization". Clipping around the policy
that collected the rows would pull back towards it, and takes twice the steps on Ant.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from headrace.agents.actor_critic import ActorCritic
from headrace.agents.algorithm import Acted, Batch, Metrics
from headrace.agents.deferred import Array, jax, jnp, parts
from headrace.config.declaration import AlgorithmOptions, option
from headrace.config.kinds import Real
from headrace.core.agent import Reads

_PRE_TANH_ACTION = "draw"  # the row field's stored name; for a discrete action it holds the index
_MAX_LOG_RATIO = 3.0  # so that one outlier cannot dominate a batch
_MAX_LAG_WEIGHT = 5.0


@dataclass(frozen=True)
class RolloutOptions(AlgorithmOptions):
    """The settings of the critic's targets, and of the initial exploration."""

    gae_lambda: float = option(0.95, Real(0, 1), "lambda of generalised advantage estimation")
    initial_std: float = option(
        0.6,
        Real(0, 10, above_low=True),
        "initial standard deviation of continuous actions, before the tanh",
    )


@dataclass(frozen=True)
class PpoOptions(RolloutOptions):
    """The settings of PPO's policy loss."""

    clip_range: float = option(
        0.2, Real(0, 1, above_low=True), "how far the probability ratio may move from 1 (epsilon)"
    )
    entropy_cost: float = option(0.0, Real(0, 100), "weight of the entropy bonus")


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


class Ppo(ActorCritic):
    """A tanh-Gaussian or categorical policy, and a state-value critic.

    With memory, the critic also sees what the policy remembers, and a batch is whole sequences.
    """

    Options: ClassVar[type[AlgorithmOptions]] = PpoOptions
    reads = Reads.TRAJECTORIES
    takes_discrete_actions = True
    max_gradient_norm = 1.0
    _takes_memory = True
    _presets: ClassVar[tuple[str, ...]] = ("ppo",)
    _critic_name = "critic"

    def setup(self) -> None:
        self._network = self._context.networks.policy
        self._critic = self.critic_network(takes_action=False)

    def init(self, key: Array) -> parts.State:
        policy_key, critic_key = jax.random.split(key)
        policy = self.new_policy(policy_key)
        if not self.choices:
            log_std = math.log(self.options.initial_std)
            policy["params"].setdefault("log_std", jnp.full(self.action_size, log_std, jnp.float32))
        return self.new_state({"policy": policy, "critic": self._critic.init(critic_key)})

    def explore(self, policy: Any, outputs: Array, noise: Array, ranks: Array) -> Acted:
        """Actors sample from the policy, and add the sample and its log probability to the row."""
        if self.choices:
            action = (outputs + noise).argmax(1)  # the Gumbel-max trick
            sample = action[:, None].astype(jnp.float32)
            log_prob = parts.Categorical(outputs).log_prob(sample)
        else:
            log_std = self._log_std(policy)
            sample = outputs + jnp.exp(log_std) * noise
            action = jnp.tanh(sample)
            log_prob = parts.normal_log_density(noise, log_std).sum(1)
        return action, {_PRE_TANH_ACTION: sample, "log_prob": log_prob}

    def _log_std(self, policy: Any) -> Array:
        log_std = policy["params"]["log_std"]
        if reflections := self._context.networks.reflections:
            return (log_std + reflections.action.unsigned(log_std)) / 2
        return log_std

    def distribution(self, policy: Any, batch: Batch) -> parts.Gaussian | parts.Categorical:
        """What the policy with these weights would sample from, for a batch of `prepare`'s."""
        obs = batch["obs"]
        next_carry = batch["carry"]
        if self._network.memory:
            steps = self.settings.chunk_steps

            def by_time(x: Array) -> Array:
                return x.reshape(-1, steps, x.shape[1]).swapaxes(0, 1)

            carries = self._network.unroll(policy, by_time(obs), by_time(batch["carry"]))
            next_carry = jax.lax.collapse(carries.swapaxes(0, 1), 0, 2)
        return self._distribution(policy, obs, next_carry)

    def _distribution(
        self, policy: Any, obs: Array, next_carry: Array
    ) -> parts.Gaussian | parts.Categorical:
        outputs = self._network.outputs(policy, obs, next_carry)
        if self.choices:
            return parts.Categorical(outputs)
        return parts.Gaussian(outputs, self._log_std(policy))

    def value(self, critic: Any, batch: Batch) -> Array:
        """The critic's estimate for a batch of `prepare`'s, [B]."""
        return self._value(critic, batch["obs"], batch["next_carry"])

    def _value(self, critic: Any, obs: Array, next_carry: Array) -> Array:
        return self._critic.apply(critic, self._network.with_memory(obs, next_carry))[:, 0]

    def prepare(self, state: parts.State, trajectories: Batch) -> tuple[parts.State, Batch]:
        """Computes a rollout's advantages and value targets, once for all its epochs."""
        shape = trajectories["reward"].shape
        state, rows = super().prepare(state, trajectories)
        valid = rows["valid"]
        state = self.update_moments(state, rows)
        obs, _, reward = self.normalise(state, rows)
        # This brings the values into the range of a new network's outputs.
        reward /= math.sqrt(parts.horizon(self.settings.discount))

        policy = state.learned["policy"]
        carry = trajectories.get("carry", jnp.zeros((*shape, 0)))
        next_carry = self._network.unroll(policy, obs.reshape(*shape, -1), carry)
        next_carry = jax.lax.collapse(next_carry, 0, 2)

        value = self._value(state.learned["critic"], obs, next_carry)
        next_value = self._next_value(state, trajectories, value, next_carry)
        td_errors = valid * (parts.td_target(reward, rows["discount"], next_value) - value)
        decay = self.options.gae_lambda * rows["discount"] * (1 - rows["truncated"])
        advantage = gae(td_errors.reshape(shape), decay.reshape(shape)).ravel()
        count = jnp.maximum(valid.sum(), 1)
        centred = valid * (advantage - advantage.sum() / count)

        proximal = self._distribution(policy, obs, next_carry)
        proximal_log_prob = proximal.log_prob(rows[_PRE_TANH_ACTION])
        log_lag_weight = proximal_log_prob - rows["log_prob"]
        lag_weight = jnp.exp(jnp.minimum(log_lag_weight, math.log(_MAX_LAG_WEIGHT)))
        return state, {
            "obs": obs,
            "carry": jax.lax.collapse(carry, 0, 2),
            "next_carry": next_carry,
            "valid": valid,
            "pre_tanh_action": rows[_PRE_TANH_ACTION],
            "log_prob": rows["log_prob"],
            "proximal_log_prob": proximal_log_prob,
            "advantage": lag_weight * centred / jnp.sqrt((centred**2).sum() / count + 1e-12),
            "target": value + advantage,
        }

    def _next_value(
        self, state: parts.State, trajectories: Batch, value: Array, next_carry: Array
    ) -> Array:
        """The value of each step's next observation, which as a rule is the next step's own.

        The critic runs only where it is not: at a time limit, before a bad step, and at the end of
        the rollout. Each turn of the loop does one such step of every env.
        """
        steps, envs = trajectories["reward"].shape
        carries = next_carry.reshape(steps, envs, next_carry.shape[1])

        def evaluate_one(loop: tuple[Array, Array]) -> tuple[Array, Array]:
            is_due, values = loop
            at = is_due.argmax(0), jnp.arange(envs)
            rows = {name: column[at] for name, column in trajectories.items()}
            next_obs = self.normalise(state, rows).next_obs
            # At a time limit this is the carry that the episode would have gone on with.
            _, carry = self._network.step(state.learned["policy"], next_obs, carries[at])
            found = self._value(state.learned["critic"], next_obs, carry)
            return is_due.at[at].set(False), values.at[at].set(found)

        is_next_bad = jnp.roll(trajectories["valid"], -1, axis=0) == 0
        is_due = ((trajectories["truncated"] > 0) | is_next_bad).at[-1].set(True)
        values = jnp.roll(value.reshape(steps, envs), -1, axis=0)
        _, values = jax.lax.while_loop(lambda loop: loop[0].any(), evaluate_one, (is_due, values))
        return values.ravel()

    def policy_loss(
        self, policy: Any, state: parts.State, batch: Batch, key: Array
    ) -> tuple[Array, Metrics]:
        """The clipped surrogate, less the entropy bonus."""
        valid = batch["valid"]
        clip_range = self.options.clip_range
        distribution = self.distribution(policy, batch)
        log_prob = distribution.log_prob(batch["pre_tanh_action"])
        ratio = jnp.exp(jnp.minimum(log_prob - batch["proximal_log_prob"], _MAX_LOG_RATIO))
        behaviour_log_ratio = jnp.minimum(log_prob - batch["log_prob"], _MAX_LOG_RATIO)
        clipped_ratio = ratio.clip(1 - clip_range, 1 + clip_range)
        surrogate = jnp.minimum(ratio * batch["advantage"], clipped_ratio * batch["advantage"])
        entropy = (valid * distribution.entropy(key)).mean()
        metrics = {
            "entropy": entropy / self.action_size,
            "kl": (valid * (jnp.expm1(behaviour_log_ratio) - behaviour_log_ratio)).mean(),
            "clipped_share": (valid * (ratio != clipped_ratio)).mean(),
        }
        if isinstance(distribution, parts.Gaussian):
            metrics["action_std"] = jnp.exp(distribution.log_std).mean()
        return -surrogate.mean() - self.options.entropy_cost * entropy, metrics

    def critic_loss(
        self, critic: Any, state: parts.State, batch: Batch, key: Array
    ) -> tuple[Array, Metrics]:
        """The squared error against the targets."""
        valid = batch["valid"]
        value = self.value(critic, batch)
        return (valid * (value - batch["target"]) ** 2).mean(), {"value": (valid * value).mean()}

    def update(
        self, state: parts.State, batch: Batch, key: Array, progress: Array
    ) -> tuple[parts.State, None, Metrics]:
        policy_grads, policy_metrics = self._policy_gradient(state, batch, key)
        critic_grads, critic_metrics = self._critic_gradient(
            state, batch, jax.random.fold_in(key, 1)
        )
        grads = {"policy": policy_grads, "critic": critic_grads}
        return self.apply_gradients(state, grads, progress), None, policy_metrics | critic_metrics
