"""Envs with a `mirror`, right and wrong."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from tests import toys


class Cart(toys.Toy):
    """Two motors, left and right, push a cart to a goal. It also sees which motor is the warmer."""

    action_size = 2

    def reset(self, key):
        place, goal = jax.random.uniform(key, (2,), minval=-1)
        obs = {"state": jnp.array([place, 0, goal, 0.5]), "privileged_state": jnp.zeros(2)}
        return self.begin(obs)

    def step(self, state, action):
        place, speed, goal, share = state.obs["state"]
        speed = 0.8 * speed + 0.2 * (action[0] - action[1])
        place = 0.9 * place + 0.2 * speed
        share = 0.5 + 0.5 * (share - 0.5) + 0.1 * (action[0] - action[1])
        obs = {"state": jnp.array([place, speed, goal, share]), "privileged_state": action}
        return state.replace(obs=obs, reward=-((place - goal) ** 2))

    signs = (-1, -1, -1)

    def mirror(self, obs, action):
        state = jnp.append(obs["state"][:3] * jnp.array(self.signs), 1 - obs["state"][3])
        return {"state": state, "privileged_state": obs["privileged_state"][::-1]}, action[::-1]


class OneSided(Cart):
    """Its mirror is right, though every episode starts on one side."""

    def reset(self, key):
        state = super().reset(key)
        return state.replace(obs=state.obs | {"state": abs(state.obs["state"])})


class WrongSpeed(Cart):
    signs = (-1, 1, -1)


class WrongGoal(Cart):
    signs = (-1, -1, 1)


class WrongAction(Cart):
    def mirror(self, obs, action):
        return super().mirror(obs, action)[0], action


class NoInverse(Cart):
    signs = (-1, -1, -2)


class Mixing(Cart):
    """Its mirror is its own inverse, but adds two observations."""

    def mirror(self, obs, action):
        place, speed, goal, share = obs["state"]
        return obs | {"state": jnp.array([-place, speed + 2 * place, goal, share])}, action


class Flat(Cart):
    def mirror(self, obs, action):
        return obs["state"], action


class Slider(gymnasium.Env):
    """Its action's bounds are 0 and 4, so 2 is the middle."""

    observation_space = gymnasium.spaces.Box(-9, 9, (1,))
    action_space = gymnasium.spaces.Box(0, 4, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.place, {}

    def step(self, action):
        self.place = 0.5 * self.place + (action - 2) / 2
        return self.place, -abs(float(self.place[0])), False, False, {}

    def mirror(self, obs, action):
        return -obs, 4 - action
