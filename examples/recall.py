"""A task that needs memory: a cue is shown once, and must be played back much later.

headrace train --env examples/recall.py:Recall --algo ppo --memory gru --steps 1M
"""

import jax
import jax.numpy as jnp
from brax.envs.base import State


class Recall:
    """The first observation has two numbers. In the last ten steps, an action earns up to 1.

    Perfect recall earns 10. Without memory the best action is 0, which earns about 2.4.
    """

    action_size = 2

    def __init__(self, delay=20):
        self.delay = delay
        self.episode_length = delay + 10

    def reset(self, key):
        cue = jax.random.uniform(key, (2,), minval=-0.8, maxval=0.8)
        obs = jnp.append(cue, 0.0)
        return State(None, obs, jnp.zeros(()), jnp.zeros(()), info={"cue": cue, "time": 0})

    def step(self, state, action):
        time = state.info["time"] + 1
        miss = jnp.linalg.norm(action - state.info["cue"])
        reward = jnp.where(time > self.delay, 1 - miss / 0.8, 0.0)
        obs = jnp.array([0.0, 0.0, time / self.episode_length])
        return state.replace(obs=obs, reward=reward, info=state.info | {"time": time})
