"""Toy envs compiled for lanes of any width."""

from dataclasses import replace
from functools import cache

import jax
import jax.numpy as jnp

from headrace.envs.tasks.jax_task import JaxTask
from headrace.lanes import machine
from headrace.lanes.cache import Build
from tests import toys


class Drifting(toys.Toy):
    """Always starts alike. Its actions may end it early, or make its reward NaN."""

    action_size = 3

    def reset(self, key):
        return self.begin(self.observe(jnp.zeros(3)), metrics={"x": 0.0, "y": 0.0})

    def observe(self, place):
        waves = jnp.sin(place.sum() + jnp.arange(18.0)).reshape(2, 9)
        return {"place": place, "state": waves, "twice": 2 * place}

    def step(self, state, action):
        place = state.obs["place"] + action / 2
        return state.replace(
            obs=self.observe(place),
            reward=jnp.where(place[1] < -0.9, jnp.nan, place[0]),
            done=jnp.float32(place[2] > 0.8),
            metrics={"x": place[0], "y": place[1]},
        )


class Calm(Drifting):
    """Ends only at the time limit, and earns its first action."""

    def step(self, state, action):
        return super().step(state, action).replace(reward=action[0], done=0.0)


class Spinning(toys.Counting):
    """At step 3, about half of its episodes enter a loop that never ends."""

    def step(self, state, action):
        state = super().step(state, action)
        spins = (state.obs[0] == 3) & (state.obs[1] < 0.5)
        reward = jax.lax.while_loop(lambda x: spins & (x > 0), lambda x: x + 1, 1.0)
        return state.replace(reward=reward)


@cache
def built(toy, episode_length, width=None):
    """The task of a toy class, and its kernels for this CPU."""
    task = JaxTask(toy(), episode_length)
    target = replace(machine.native_target(), width=width or machine.native_target().width)
    programs = {"reset": task.reset, "step": task.step}
    kernels = {name: p.compile(target, lambda phase: None) for name, p in programs.items()}
    return task, Build("", target, kernels)
