"""PPO, from Schulman et al., "Proximal Policy Optimization Algorithms", on lagging trajectories.

The clip holds the policy near where the block found it, and an importance weight corrects for the
lag, as in Hilton et al., "Batch size-invariance for policy optimization". A clip round the policy
that collected the rows would pull back to that one, and take twice the steps on Ant.
"""

import math
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array

from headrace.agents.actor_critic import ActorCritic, Batch, Metrics
from headrace.agents.networks.mlp import Mlp
from headrace.agents.parts.critics import horizon, td_target
from headrace.agents.parts.distributions import Categorical, Gaussian
from headrace.agents.parts.state import Params, Parts, State
from headrace.config.settings import Settings
from headrace.core.specs import EnvSpec, Field
from headrace.policies.policy import Arrays

_MAX_LOG_RATIO = 3.0  # one freak row must not own a batch
_MAX_LAG_WEIGHT = 5.0


def advantages(errors: Array, carries: Array) -> Array:
    """`errors[t] + carries[t] * advantages[t + 1]`, backwards through [T, N]."""

    def earlier(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        return (step[0] + step[1] * later,) * 2

    return jax.lax.scan(earlier, jnp.zeros_like(errors[0]), (errors, carries), reverse=True)[1]


class Ppo(ActorCritic):
    reads: Literal["transitions", "trajectories"] = "trajectories"
    max_gradient_norm = 1.0

    def __init__(self, settings: Settings, spec: EnvSpec) -> None:
        super().__init__(settings, spec, spec.choices or spec.action_size, "tanh")
        self.extra_fields = (Field("draw", (spec.action_size,)), Field("log_prob"))
        self._is_discrete = spec.choices is not None
        self._critic = Mlp(settings.critic_layers, 1, "tanh", settings.precision)

    def init(self, key: Array) -> State:
        keys = jax.random.split(key)
        policy = self._new_policy(keys[0])
        if not self._is_discrete:
            log_std = math.log(self._settings.initial_std)
            policy["params"]["log_std"] = jnp.full(self._actions, log_std, jnp.float32)
        critic = self._critic.init(keys[1], jnp.zeros((1, self._inputs.size)))
        return self._new_state({"policy": policy, "critic": critic})

    def _distribution(self, policy: Any, outputs: Array) -> Gaussian | Categorical:
        if self._is_discrete:
            return Categorical(outputs)
        return Gaussian(outputs, policy["params"]["log_std"])

    def _value(self, critic: Any, obs: Array) -> Array:
        return jnp.squeeze(self._critic.apply(critic, obs), 1)  # type: ignore[arg-type]

    def prepare(self, state: State, trajectories: Batch) -> tuple[State, Batch]:
        shape = trajectories["reward"].shape
        rows = {name: x.reshape(-1, *x.shape[2:]) for name, x in trajectories.items()}
        valid, s = rows["valid"], self._settings
        state = self._measured(state, rows, valid)
        obs, next_obs, reward = self._scaled(state, rows)
        reward /= math.sqrt(horizon(s.discount))  # values then suit a new network's outputs
        value, next_value = (self._value(state.learned["critic"], x) for x in (obs, next_obs))
        errors = valid * (td_target(reward, rows["discount"], next_value) - value)
        carries = s.gae_lambda * rows["discount"] * (1 - rows["truncated"])
        advantage = advantages(errors.reshape(shape), carries.reshape(shape)).ravel()
        count = jnp.maximum(valid.sum(), 1)
        centred = valid * (advantage - advantage.sum() / count)
        policy = state.learned["policy"]
        anchor = self._distribution(policy, self._outputs(policy, obs)).log_prob(rows["draw"])
        weight = jnp.exp(jnp.minimum(anchor - rows["log_prob"], math.log(_MAX_LAG_WEIGHT)))
        return state, {
            **{name: rows[name] for name in ("draw", "log_prob", "valid")},
            "obs": obs,
            "anchor": anchor,
            "advantage": weight * centred / jnp.sqrt((centred**2).sum() / count + 1e-12),
            "target": value + advantage,
        }

    def losses(self, learned: Parts, batch: Batch, key: Array) -> tuple[Metrics, Metrics]:
        s, valid, policy = self._settings, batch["valid"], learned["policy"]
        actions = self._distribution(policy, self._outputs(policy, batch["obs"]))
        log_prob = actions.log_prob(batch["draw"])
        ratio = jnp.exp(jnp.minimum(log_prob - batch["anchor"], _MAX_LOG_RATIO))
        drift = jnp.minimum(log_prob - batch["log_prob"], _MAX_LOG_RATIO)
        clipped = ratio.clip(1 - s.clip_range, 1 + s.clip_range)
        gain = jnp.minimum(ratio * batch["advantage"], clipped * batch["advantage"])
        entropy = (valid * actions.entropy(key)).mean()
        value = self._value(learned["critic"], batch["obs"])
        losses = {
            "policy_loss": -gain.mean() - s.entropy_cost * entropy,
            "critic_loss": (valid * (value - batch["target"]) ** 2).mean(),
        }
        return losses, {
            "entropy": entropy / self._actions,
            "value": (valid * value).mean(),
            "kl": (valid * (jnp.expm1(drift) - drift)).mean(),
            "clipped_share": (valid * (ratio != clipped)).mean(),
        }

    def update(
        self, state: State, batch: Batch, key: Array, progress: Array
    ) -> tuple[State, None, Metrics]:
        def total(learned: Parts) -> tuple[Any, Metrics]:
            losses, metrics = self.losses(learned, batch, key)
            return sum(losses.values()), losses | metrics

        gradients, metrics = jax.grad(total, has_aux=True)(state.learned)
        return self._optimiser.step(state, gradients, progress), None, metrics

    def exploring(self, params: Params) -> Arrays:
        spread = {} if self._is_discrete else {"log_std": params.policy["params"]["log_std"]}
        return super().exploring(params) | spread
