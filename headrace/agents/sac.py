"""Soft Actor-Critic, from Haarnoja et al., "Soft Actor-Critic Algorithms and Applications"."""

import math
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from headrace.agents.moments import Moments
from headrace.agents.networks import Inputs, Mlp
from headrace.agents.optimiser import Optimiser
from headrace.core.policy import Policy
from headrace.core.settings import Settings
from headrace.core.specs import EnvSpec, Field, Obs, observation

_LOG_STD_RANGE = (-5.0, 1.0)


class Learned(NamedTuple):
    policy: Any
    critics: tuple[Any, Any]
    log_temperature: Array


class State(NamedTuple):
    learned: Learned
    target_critics: tuple[Any, Any]
    optimiser: Any
    obs_moments: Moments
    reward_moments: Moments


class Params(NamedTuple):
    policy: Any
    obs_moments: Moments


def td_target(reward: Array, discount: Array, next_value: Array) -> Array:
    """Bootstrapped target, all [B]. `discount` is 0 on termination, not on a time limit."""
    return reward + discount * jax.lax.stop_gradient(next_value)


def squashed_gaussian(mean: Array, log_std: Array, noise: Array) -> tuple[Array, Array]:
    """tanh(mean + std * noise) as [B, A], and its log density as [B]."""
    raw = mean + jnp.exp(log_std) * noise
    log_slope = 2 * (math.log(2) - raw - jax.nn.softplus(-2 * raw))  # log(1 - tanh^2), stably
    log_density = -(noise**2 + math.log(2 * math.pi)) / 2 - log_std - log_slope
    return jnp.tanh(raw), log_density.sum(-1)


class Sac:
    reads: Literal["transitions", "trajectories"] = "transitions"
    extras: tuple[Field, ...] = ()

    def __init__(self, settings: Settings, spec: EnvSpec) -> None:
        self._settings, self._actions = settings, spec.action_size
        self._inputs = Inputs(settings, spec)
        self._policy = Mlp(settings.policy_layers, 2 * spec.action_size)
        self._critic = Mlp(settings.critic_layers, 1)
        self._optimiser = Optimiser(settings)

    def init(self, key: Array) -> State:
        keys = jax.random.split(key, 3)
        pair = jnp.zeros((1, self._inputs.size + self._actions))
        learned = Learned(
            policy=self._policy.init(keys[0], jnp.zeros((1, self._inputs.policy_size))),
            critics=(self._critic.init(keys[1], pair), self._critic.init(keys[2], pair)),
            log_temperature=jnp.log(jnp.float32(self._settings.initial_temperature)),
        )
        moments = Moments.empty(self._inputs.size), Moments.empty()
        return State(learned, learned.critics, self._optimiser.init(learned), *moments)

    def _sample(self, policy: Any, obs: Array, noise: Array) -> tuple[Array, Array]:
        outputs: Any = self._policy.apply(policy, obs[:, : self._inputs.policy_size])
        mean, spread = jnp.split(outputs, 2, axis=1)
        low, high = _LOG_STD_RANGE
        return squashed_gaussian(mean, low + (high - low) * jax.nn.sigmoid(spread + 1), noise)

    def _values(self, critics: tuple[Any, Any], obs: Array, action: Array) -> list[Any]:
        pair = jnp.concatenate([obs, action], axis=1)
        return [jnp.squeeze(self._critic.apply(critic, pair), 1) for critic in critics]  # type: ignore[arg-type]

    def losses(
        self, learned: Learned, state: State, batch: dict[str, Array], noise: Array
    ) -> tuple[dict[str, Array], Array, dict[str, Array]]:
        """The three losses, each row's TD error, and metrics. `noise` is [2, B, A].

        Each loss depends on `learned` through its own part only, so one gradient serves all.
        """
        frozen, temperature = state.learned, jnp.exp(state.learned.log_temperature)
        obs, next_obs = (
            state.obs_moments.normalise(self._inputs.flatten(observation(batch, side)))
            for side in ("obs", "next_obs")
        )
        next_action, next_log_density = self._sample(frozen.policy, next_obs, noise[0])
        next_value = jnp.minimum(*self._values(state.target_critics, next_obs, next_action))
        reward = batch["reward"] / jnp.hypot(state.reward_moments.mean, state.reward_moments.std)
        target = td_target(reward, batch["discount"], next_value - temperature * next_log_density)
        errors = [value - target for value in self._values(learned.critics, obs, batch["action"])]

        action, log_density = self._sample(learned.policy, obs, noise[1])
        value = jnp.minimum(*self._values(frozen.critics, obs, action))
        entropy = -jax.lax.stop_gradient(log_density.mean()) / self._actions
        losses = {
            "critic_loss": (errors[0] ** 2 + errors[1] ** 2).mean() / 2,
            "policy_loss": (temperature * log_density - value).mean(),
            "temperature_loss": learned.log_temperature * (entropy - self._settings.target_entropy),
        }
        metrics = {"temperature": temperature, "entropy": entropy, "value": value.mean()}
        return losses, (abs(errors[0]) + abs(errors[1])) / 2, metrics

    def update(
        self, state: State, batch: dict[str, Array], key: Array, progress: Array
    ) -> tuple[State, Array, dict[str, Array]]:
        state = state._replace(
            obs_moments=state.obs_moments.add(self._inputs.flatten(observation(batch))),
            reward_moments=state.reward_moments.add(batch["reward"]),
        )
        noise = jax.random.normal(key, (2, *batch["action"].shape))

        def total(learned: Learned) -> tuple[Any, tuple[Array, dict[str, Array]]]:
            losses, errors, metrics = self.losses(learned, state, batch, noise)
            return sum(losses.values()), (errors, losses | metrics)

        gradients, (errors, metrics) = jax.grad(total, has_aux=True)(state.learned)
        learned, optimiser = self._optimiser.step(
            state.learned, gradients, state.optimiser, progress
        )
        targets = optax.incremental_update(
            learned.critics, state.target_critics, self._settings.tau
        )
        state = state._replace(learned=learned, target_critics=targets, optimiser=optimiser)
        return state, errors, metrics

    def params(self, state: State) -> Params:
        return Params(state.learned.policy, state.obs_moments)

    def explore(self, params: Params, obs: Obs, key: Array) -> tuple[Array, dict[str, Array]]:
        flat = params.obs_moments.normalise(self._inputs.flatten(obs))
        noise = jax.random.normal(key, (len(flat), self._actions))
        return self._sample(params.policy, flat, noise)[0], {}

    def policy(self, params: Params) -> Policy:
        return self._inputs.saved_policy(self._policy, params.policy, params.obs_moments)
