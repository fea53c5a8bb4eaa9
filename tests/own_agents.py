"""Algorithms and networks as users write them, right and wrong."""

from dataclasses import dataclass
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from headrace import ext


def named(name):
    """The text of `--algo` or `--policy-network` for a class or function in this file."""
    return f"{Path(__file__)}:{name}"


class Residual(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, x):
        x = nn.Dense(16)(x)
        x = x + nn.Dense(16)(nn.elu(nn.LayerNorm()(x)))
        return nn.Dense(self.outputs, kernel_init=nn.initializers.normal(0.01))(nn.elu(x))


class Sorting(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.outputs)(jnp.sort(nn.Dense(4)(x), axis=1))


def too_wide(outputs):
    return Residual(outputs + 1)


def no_module(outputs):
    return lambda x: x


class Centring(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.outputs, kernel_init=nn.zeros_init())(x - x.mean(0))


class Printing(Sorting):
    @nn.compact
    def __call__(self, x):
        jax.debug.print("{}", x)
        return nn.Dense(self.outputs)(jnp.sort(x, axis=1))


class Raising(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, x):
        return x @ jnp.ones((77, self.outputs))


class Pulled(ext.Sac):
    """Changes one loss: its actions are pulled to `towards`, whatever they earn."""

    @dataclass(frozen=True)
    class Options(ext.Sac.Options):
        towards: float = 0.0

    def policy_loss(self, policy, state, batch, key):
        _, metrics = super().policy_loss(policy, state, batch, key)
        action, _ = self.sample(policy, self.normalise(state, batch).obs, key)
        distance = ((action - self.options.towards) ** 2).mean()
        return distance, metrics | {"distance": distance}


class Weighted(ext.Algorithm):
    """Reward-weighted regression. It adds a field to its rows, and counts its own updates."""

    reads = "trajectories"

    @dataclass(frozen=True)
    class Options(ext.Algorithm.Options):
        std: float = 0.5

    def init(self, key):
        return self.new_state({"policy": self.new_policy(key)}, extra={"updates": jnp.int32(0)})

    def explore(self, policy, outputs, noise, ranks):
        sample = outputs + self.options.std * noise
        return jnp.tanh(sample), {"sample": sample}

    def update(self, state, batch, key, progress):
        state = self.update_moments(state, batch)
        obs, _, reward = self.normalise(state, batch)

        def loss(policy):
            miss = ((self.policy_outputs(policy, obs) - batch["sample"]) ** 2).sum(1)
            return miss @ jax.nn.softmax(3 * reward)

        grads = {"policy": jax.grad(loss)(state.learned["policy"])}
        extra = {"updates": state.extra["updates"] + 1}
        state = self.apply_gradients(state, grads, progress)._replace(extra=extra)
        return state, None, {"own_updates": extra["updates"]}


class Bandit(ext.Algorithm):
    """Learns each choice's reward from transitions. The policy network gives the values."""

    takes_discrete_actions = True

    def init(self, key):
        return self.new_state({"policy": self.new_policy(key)})

    def explore(self, policy, outputs, noise, ranks):
        return noise.argmax(1), {}

    def update(self, state, batch, key, progress):
        state = self.update_moments(state, batch)
        obs, _, reward = self.normalise(state, batch)

        def loss(policy):
            values = self.policy_outputs(policy, obs)
            return ((values[jnp.arange(len(obs)), batch["action"]] - reward) ** 2).mean()

        grads = {"policy": jax.grad(loss)(state.learned["policy"])}
        return self.apply_gradients(state, grads, progress), None, {}


class Unfinished(ext.Algorithm):
    def init(self, key):
        return self.new_state({"policy": self.new_policy(key)})


class Undecorated(Weighted):
    class Options(ext.Algorithm.Options):
        std: float = 0.5


class GrowingState(Weighted):
    def update(self, state, batch, key, progress):
        return state._replace(extra={"updates": batch["reward"]}), None, {}


class VectorMetric(Weighted):
    def update(self, state, batch, key, progress):
        return state, None, {"reward": batch["reward"]}


class TakenName(Weighted):
    def update(self, state, batch, key, progress):
        return state, None, {"eval_return": batch["reward"].mean()}


class ShortColumn(Weighted):
    def prepare(self, state, trajectories):
        return state, {"reward": trajectories["reward"]}


class FlatAction(Weighted):
    def explore(self, policy, outputs, noise, ranks):
        return outputs[:, 0], {}


class CountingOnSelf(Weighted):
    calls = 0

    def update(self, state, batch, key, progress):
        self.calls += 1
        return state, None, {}


class NumpyNoise(Weighted):
    def update(self, state, batch, key, progress):
        return state, None, {"noise": (batch["reward"] * np.random.normal(size=1)).mean()}


class EditingState(Weighted):
    def update(self, state, batch, key, progress):
        state.extra["updates"] += 1
        return state, None, {}


class Branching(Weighted):
    def update(self, state, batch, key, progress):
        return state, None, {"sign": 1.0 if batch["reward"].mean() > 0 else -1.0}


class TypedKey(Weighted):
    def init(self, key):
        return super().init(key)._replace(extra=jax.random.key(0))


class TakenNameInALoss(ext.Td3):
    def policy_loss(self, policy, state, batch, key):
        return 0.0, {"seed": 0.0}


class Tighter(ext.Ppo):
    @dataclass(frozen=True)
    class Options(ext.Ppo.Options):
        gae_lambda: float = 0.5
        weight: float = 0.0
        width: int = 4

    def policy_loss(self, policy, state, batch, key):
        return self.policy_outputs(policy, batch["obs"]).mean(), {}


class RowLosses(ext.Td3):
    def policy_loss(self, policy, state, batch, key):
        return batch["reward"], {}
