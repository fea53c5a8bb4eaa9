"""Soft Actor-Critic, from Haarnoja et al., "Soft Actor-Critic Algorithms and Applications"."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from headrace.agents.actor_critic import ActorCritic, Batch, Metrics
from headrace.agents.parts.critics import Critics
from headrace.agents.parts.distributions import squashed_gaussian
from headrace.agents.parts.state import Parts, State
from headrace.config.settings import Settings
from headrace.core.specs import EnvSpec
from headrace.policies.behaviours import mean_and_log_std


def _sample(outputs: Array, noise: Array) -> tuple[Array, Array]:
    return squashed_gaussian(*mean_and_log_std(outputs), noise)


class Sac(ActorCritic):
    def __init__(self, settings: Settings, spec: EnvSpec) -> None:
        super().__init__(settings, spec, outputs=2 * spec.action_size)
        self._critics = Critics(settings, self._inputs.size + self._actions, count=2)

    def init(self, key: Array) -> State:
        keys = jax.random.split(key)
        learned = {
            "policy": self._new_policy(keys[0]),
            "critics": self._critics.init(keys[1]),
            "log_temperature": jnp.log(jnp.float32(self._settings.initial_temperature)),
        }
        return self._new_state(learned, targets=("critics",))

    def losses(
        self, learned: Parts, state: State, batch: Batch, noise: Array
    ) -> tuple[Metrics, Array, Metrics]:
        """The three losses, each row's TD error, and metrics. `noise` is [2, B, A].

        Each loss depends on `learned` through its own part only, so one gradient serves all.
        """
        frozen, temperature = state.learned, jnp.exp(state.learned["log_temperature"])
        obs, next_obs, reward = self._scaled(state, batch)
        next_action, next_log_density = _sample(self._outputs(frozen["policy"], next_obs), noise[0])
        reward -= batch["discount"] * temperature * next_log_density
        target = self._critics.target(
            state.targets["critics"], next_obs, next_action, reward, batch["discount"]
        )
        misfit, errors = self._critics.losses(learned["critics"], obs, batch["action"], target)

        action, log_density = _sample(self._outputs(learned["policy"], obs), noise[1])
        value = self._critics.value(frozen["critics"], obs, action)
        entropy = -jax.lax.stop_gradient(log_density.mean()) / self._actions
        surplus, weight = entropy - self._settings.target_entropy, batch.get("weight", 1.0)
        losses = {
            "critic_loss": (weight * misfit).mean(),
            "policy_loss": (weight * (temperature * log_density - value)).mean(),
            "temperature_loss": learned["log_temperature"] * surplus,
        }
        metrics = {"temperature": temperature, "entropy": entropy, "value": value.mean()}
        return losses, errors, metrics

    def update(
        self, state: State, batch: Batch, key: Array, progress: Array
    ) -> tuple[State, Array, Metrics]:
        state = self._measured(state, batch)
        noise = jax.random.normal(key, (2, *batch["action"].shape))

        def total(learned: Parts) -> tuple[Any, tuple[Array, Metrics]]:
            losses, errors, metrics = self.losses(learned, state, batch, noise)
            return sum(losses.values()), (errors, losses | metrics)

        gradients, (errors, metrics) = jax.grad(total, has_aux=True)(state.learned)
        state = self._optimiser.step(state, gradients, progress)
        return state.with_targets_moved(self._settings.tau), errors, metrics
