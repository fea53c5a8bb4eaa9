"""TD3, from Fujimoto et al., "Addressing Function Approximation Error in Actor-Critic Methods"."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from headrace.agents.actor_critic import ActorCritic
from headrace.agents.algorithm import Acted, Batch, Metrics
from headrace.agents.deferred import Array, jax, jnp, parts
from headrace.config.declaration import AlgorithmOptions, Mark, option
from headrace.config.kinds import Count, Real
from headrace.core.errors import BadInput

_TARGET_NOISE_CLIP = 2.5  # standard deviations
_SATURATED = 2.0  # beyond this the tanh has almost no gradient, so a penalty pulls an output back


@dataclass(frozen=True)
class NoiseOptions(AlgorithmOptions):
    """The exploration noise of a deterministic policy. Each of an actor's envs has its own std."""

    # They are numbers in the actors' graph, which the inspection makes.
    noise_min: float = option(
        0.05, Real(0, 10), "exploration noise in an actor's least noisy env", Mark.INSPECTED
    )
    noise_max: float = option(
        0.6, Real(0, 10), "exploration noise in an actor's noisiest env", Mark.INSPECTED
    )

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

    Options: ClassVar[type[AlgorithmOptions]] = Td3Options
    _presets: ClassVar[tuple[str, ...]] = ("td3",)
    _critic_count = 2

    @property
    def _target_noise(self) -> float:
        return self.options.target_noise

    @property
    def _policy_delay(self) -> int:
        return self.options.policy_delay

    def setup(self) -> None:
        atoms = self.settings.critic_atoms
        discount = self.settings.discount**self.settings.n_step
        network = self.critic_network(atoms)
        self._critics = parts.Critics(network, atoms, discount, self._critic_count)

    def init(self, key: Array) -> parts.State:
        policy_key, critics_key = jax.random.split(key)
        learned = {
            "policy": self.new_policy(policy_key),
            "critics": self._critics.init(critics_key),
        }
        return self.new_state(learned, targets=("policy", "critics"))

    def explore(self, policy: Any, outputs: Array, noise: Array, ranks: Array) -> Acted:
        """Actors add Gaussian noise, whose std rises evenly from their first env to their last."""
        options = self.options
        std = options.noise_min + (options.noise_max - options.noise_min) * ranks
        return jnp.tanh(outputs) + std * noise, {}

    def q_value(self, critics: Any, obs: Array, action: Array) -> Array:
        """The first critic's Q value, [B]."""
        return self._critics.value(critics[:1], obs, action)

    def critic_loss(
        self, critics: Any, state: parts.State, batch: Batch, key: Array
    ) -> tuple[Array, Metrics]:
        """The loss, and metrics. Among those, `td_errors` has each row's priority."""
        obs, next_obs, reward = self.normalise(state, batch)
        next_action = jnp.tanh(self.policy_outputs(state.targets["policy"], next_obs))
        if self._target_noise:
            noise = parts.standard_normal(key, next_action.shape)
            next_action += self._target_noise * noise.clip(-_TARGET_NOISE_CLIP, _TARGET_NOISE_CLIP)
        target_q = self._critics.target(
            state.targets["critics"], next_obs, next_action.clip(-1, 1), reward, batch["discount"]
        )
        losses, td_errors = self._critics.losses(critics, obs, batch["action"], target_q)
        return (batch.get("weight", 1.0) * losses).mean(), {"td_errors": td_errors}

    def policy_loss(
        self, policy: Any, state: parts.State, batch: Batch, key: Array
    ) -> tuple[Array, Metrics]:
        """Minus the first critic's value, plus a penalty for saturating the tanh."""
        obs = self.normalise(state, batch).obs
        pre_tanh_action = self.policy_outputs(policy, obs)
        q = self.q_value(state.learned["critics"], obs, jnp.tanh(pre_tanh_action))
        saturation = (jax.nn.relu(abs(pre_tanh_action) - _SATURATED) ** 2).mean(1)
        return (batch.get("weight", 1.0) * (saturation - q)).mean(), {}

    def update(
        self, state: parts.State, batch: Batch, key: Array, progress: Array
    ) -> tuple[parts.State, Array | None, Metrics]:
        delay = self._policy_delay
        state = self.update_moments(state, batch)
        critic_grads, metrics = self._critic_gradient(state, batch, key)
        is_policy_due = self._optimiser.steps_taken(state, "critics") % delay == 0
        state = self.apply_gradients(state, {"critics": critic_grads}, progress)

        def update_policy(state: parts.State) -> tuple[parts.State, Metrics]:
            grads, metrics = self._policy_gradient(state, batch, jax.random.fold_in(key, 1))
            return self.apply_gradients(state, {"policy": grads}, progress), metrics

        def keep_policy(state: parts.State) -> tuple[parts.State, Metrics]:
            return state, jax.tree.map(jnp.zeros_like, jax.eval_shape(update_policy, state)[1])

        if delay == 1:
            state, policy_metrics = update_policy(state)
        else:
            state, policy_metrics = jax.lax.cond(is_policy_due, update_policy, keep_policy, state)
        # Metrics are averaged over updates, and only one in `delay` has the policy's.
        metrics |= {name: delay * value for name, value in policy_metrics.items()}
        td_errors = metrics.pop("td_errors", None)
        return state.with_targets_updated(self.settings.tau), td_errors, metrics
