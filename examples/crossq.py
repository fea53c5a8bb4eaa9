"""CrossQ: SAC with no target networks, and with batch normalisation in its critics.

It is from Bhatt et al., "CrossQ: Batch Normalization in Deep Reinforcement Learning for Greater
Sample Efficiency and Simplicity", which renormalises the batches and delays the policy as well.

headrace train --env ant --algo examples/crossq.py:CrossQ --algo-args momentum=0.99
"""

from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp

from headrace.ext import Algorithm


class Critic(nn.Module):
    widths: tuple[int, ...]
    momentum: float

    @nn.compact
    def __call__(self, obs, action, is_training):
        x = jnp.concatenate([obs, action], axis=1)
        for width in self.widths:
            x = nn.relu(nn.Dense(width)(x))
            x = nn.BatchNorm(use_running_average=not is_training, momentum=self.momentum)(x)
        return nn.Dense(1)(x)[:, 0]


def squashed_gaussian(outputs, noise):
    """An action, and its log probability. The outputs are the means, and then the spreads."""
    mean, spread = jnp.split(outputs, 2, axis=1)
    log_std = 3 * jnp.tanh((spread + 1) / 2) - 2
    action = jnp.tanh(mean + jnp.exp(log_std) * noise)
    log_prob = jax.scipy.stats.norm.logpdf(noise) - log_std - jnp.log(1 - action**2 + 1e-6)
    return action, log_prob.sum(1)


class CrossQ(Algorithm):
    outputs_per_action = 2

    @dataclass(frozen=True)
    class Options(Algorithm.Options):
        momentum: float = 0.99  # of the critics' running statistics
        target_entropy: float = -1.0  # for each action

    def setup(self):
        self.critic = Critic(self.settings.critic_layers, self.options.momentum)

    def init(self, key):
        policy_key, *critic_keys = jax.random.split(key, 3)
        inputs = jnp.zeros((1, self.obs_size)), jnp.zeros((1, self.action_size))
        critics = [self.critic.init(key, *inputs, False) for key in critic_keys]
        learned = {
            "policy": self.new_policy(policy_key),
            "critics": [critic["params"] for critic in critics],
            "log_temperature": jnp.log(jnp.float32(0.01)),
        }
        return self.new_state(learned, extra=[critic["batch_stats"] for critic in critics])

    def explore(self, policy, outputs, noise, ranks):
        action, _ = squashed_gaussian(outputs, noise)
        return action, {}

    def q_values(self, critics, statistics, obs, action, is_training):
        """Both critics' values as [2, B], and their new running statistics."""
        results = [
            self.critic.apply(
                {"params": p, "batch_stats": s}, obs, action, is_training, mutable="batch_stats"
            )
            for p, s in zip(critics, statistics, strict=True)
        ]
        return jnp.stack([q for q, _ in results]), [new["batch_stats"] for _, new in results]

    def update(self, state, batch, key, progress):
        state = self.update_moments(state, batch)
        obs, next_obs, reward = self.normalise(state, batch)
        noise, next_noise = jax.random.normal(key, (2, *batch["action"].shape))
        temperature = jnp.exp(state.learned["log_temperature"])
        next_outputs = self.policy_outputs(state.learned["policy"], next_obs)
        next_action, next_log_prob = squashed_gaussian(next_outputs, next_noise)

        def critic_loss(critics):
            # Both steps go through in one batch, so that they are normalised alike.
            both = jnp.concatenate([obs, next_obs]), jnp.concatenate([batch["action"], next_action])
            values, statistics = self.q_values(critics, state.extra, *both, is_training=True)
            q, next_q = jnp.split(values, 2, axis=1)
            target = reward + batch["discount"] * (next_q.min(0) - temperature * next_log_prob)
            td_errors = q - jax.lax.stop_gradient(target)
            return (batch.get("weight", 1.0) * td_errors**2).mean(), (td_errors, statistics)

        def policy_loss(policy):
            action, log_prob = squashed_gaussian(self.policy_outputs(policy, obs), noise)
            q, _ = self.q_values(state.learned["critics"], state.extra, obs, action, False)
            entropy = -log_prob.mean() / self.action_size
            return (temperature * log_prob - q.min(0)).mean(), entropy

        grads = {}
        grads["critics"], (td_errors, statistics) = jax.grad(critic_loss, has_aux=True)(
            state.learned["critics"]
        )
        grads["policy"], entropy = jax.grad(policy_loss, has_aux=True)(state.learned["policy"])
        grads["log_temperature"] = entropy - self.options.target_entropy
        state = self.apply_gradients(state, grads, progress)._replace(extra=statistics)
        metrics = {"critic_loss": (td_errors**2).mean(), "entropy": entropy}
        return state, abs(td_errors).mean(0), metrics
