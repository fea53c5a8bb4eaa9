"""Small Brax envs whose right answers are known."""

from pathlib import Path

import jax
import jax.numpy as jnp
from brax.envs.base import State
from flax import struct


def named(factory):
    """The text of `--env` or `--randomize` for a class or function in this file."""
    return f"{Path(__file__)}:{factory}"


class Toy:
    """An env with one action and no physics."""

    action_size = 1

    def begin(self, obs, **parts):
        """An episode's first state. `parts` are its `metrics` or `info`."""
        return State(None, obs, jnp.zeros(()), jnp.zeros(()), **parts)


class Homing(Toy):
    """A point at 100 + x, with |x| = 1, moves by up to 0.5 a step and earns 1 - |x|.

    The best play earns 0.5, then 1 a step: 9.5 in 10 steps. Standing still earns 0.
    """

    dt = 0.1

    def reset(self, key):
        side = jnp.where(jax.random.bernoulli(key, shape=(1,)), 1.0, -1.0)
        return self.begin(100 + side)

    def step(self, state, action):
        obs = state.obs + 0.5 * action
        return state.replace(obs=obs, reward=1 - abs(obs[0] - 100))


class Counting(Toy):
    """Observes [its steps, a random tag of the episode], earns 1 a step, and may end at `last`."""

    def __init__(self, last=0):
        self.last = last

    def reset(self, key):
        return self.begin(jnp.array([0.0, jax.random.uniform(key)]))

    def step(self, state, action):
        obs = state.obs.at[0].add(1)
        return state.replace(obs=obs, reward=1.0, done=jnp.float32(obs[0] == self.last))


class Penalised(Counting):
    """Its reward of 1 is 3 for tracking, less 2 for energy."""

    def reset(self, key):
        return super().reset(key).replace(metrics={"reward/tracking": 3.0, "reward/energy": -2.0})


class OwnInfo(Toy):
    """Keeps a counter and its own `steps` in `info`, changes them in place, and observes them."""

    def reset(self, key):
        return self.begin(jnp.zeros(2), info={"count": 0, "steps": 0})

    def step(self, state, action):
        state.info["count"] += 1
        state.info["steps"] += 100
        return state.replace(obs=jnp.float32([state.info["count"], state.info["steps"]]))


class Blowing(Counting):
    """About a quarter of its episodes turn to `value` at step 5."""

    def __init__(self, value=jnp.nan):
        super().__init__()
        self.value = value

    def step(self, state, action):
        state = super().step(state, action)
        blows = (state.obs[0] == 5) & (state.obs[1] < 0.25)
        return state.replace(obs=jnp.where(blows, self.value, state.obs))


class AlwaysNan(Counting):
    """Every reward is NaN."""

    def step(self, state, action):
        return super().step(state, action).replace(reward=jnp.sqrt(-1 - action[0] ** 2))


class OffLanes(Homing):
    """Uses a primitive that lanes lack."""

    def step(self, state, action):
        return super().step(state, jnp.fft.fft(action).real)


class WrongOnLanes(Homing):
    """Lanes fold `0 * x` to 0 where XLA gives NaN, so its kernel truly fails the check."""

    def step(self, state, action):
        hidden = (jnp.zeros(1) * jnp.log(-state.obs[0]))[0]
        state = super().step(state, action)
        return state.replace(reward=jnp.where(jnp.isnan(hidden), state.reward, 1000.0))


class Raising(Homing):
    """Raises as its step is traced."""

    def step(self, state, action):
        raise KeyError("no such joint")


class Growing(Homing):
    """Its step adds a metric that its reset lacks."""

    def step(self, state, action):
        return state.replace(metrics={"speed": action[0]})


@struct.dataclass
class Model:
    """The physical constants of `Weighing`."""

    mass: jax.Array
    gravity: jax.Array


class Weighing(Counting):
    """Observes [its steps, its model's mass, its model's gravity], and reports the mass."""

    traces = 0

    def __init__(self):
        self.sys = Model(jnp.ones(()), jnp.float32(9))

    def reset(self, key):
        return self.begin(jnp.array([0, self.sys.mass, self.sys.gravity]), metrics={"a/mass": 0.0})

    def step(self, state, action):
        self.traces += 1
        obs = jnp.array([state.obs[0] + 1, self.sys.mass, self.sys.gravity])
        return state.replace(obs=obs, metrics={"a/mass": self.sys.mass})


def heavier(model, rng):
    """Randomises `Weighing`: each mass is in [1, 2), and gravity is 10 for all."""
    masses = jax.vmap(lambda key: jax.random.uniform(key, minval=1, maxval=2))(rng)
    return Model(masses, model.gravity + 1), Model(0, None)


class Asymmetric(Homing):
    """Observes a dict, with 3 numbers for the policy and 5 more for the critic."""

    def reset(self, key):
        return self.split(super().reset(key))

    def step(self, state, action):
        plain = state.replace(obs=state.obs["state"][:1])
        return self.split(super().step(plain, action))

    def split(self, state):
        """Turns the one number that `Homing` observes into the dict."""
        return state.replace(
            obs={"state": state.obs.repeat(3), "privileged_state": state.obs.repeat(5)}
        )


class Stuck(Homing):
    """Ignores its key, so every episode has the same start."""

    def reset(self, key):
        return self.begin(jnp.ones(1))
