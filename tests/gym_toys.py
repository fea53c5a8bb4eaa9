"""Gymnasium envs whose right answers are known."""

import threading
from pathlib import Path

import gymnasium
import numpy as np
import psutil
from gymnasium.spaces import Box, Discrete, MultiDiscrete


class Echo(gymnasium.Env):
    """Observes [its steps, the last action, a random tag]. The best action is 16.

    It terminates at step `last`, and raises at step `crash_at`. 0 means never.
    """

    observation_space = Box(-np.inf, np.inf, (3,), np.float64)
    action_space = Box(10, 18, (1,))

    def __init__(self, last=0, crash_at=0):
        self.last = last
        self.crash_at = crash_at

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = np.array([0, 0, self.np_random.random()])
        return self.obs, {}

    def step(self, action):
        assert self.action_space.contains(action)
        assert not 0 < self.last <= self.obs[0], "stepped past its end"
        self.obs[:2] = self.obs[0] + 1, action[0]  # in place, as some envs do
        if self.obs[0] == self.crash_at:
            raise ZeroDivisionError("the gearbox broke")
        reward = -abs(action[0] - 16)
        terminated = self.obs[0] == self.last
        return self.obs, reward, terminated, False, {}


class Naming(gymnasium.Env):
    """Shows 5, 6 or 7, and pays 1 for that same discrete action."""

    observation_space = Box(5, 7, (1,))
    action_space = Discrete(3, start=5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show(), {}

    def show(self):
        self.shown = self.np_random.integers(5, 8)
        return np.float32([self.shown])

    def step(self, action):
        assert self.action_space.contains(action)
        reward = float(action == self.shown)
        return self.show(), reward, False, False, {}


class Switching(Naming):
    """Has an action space that cannot be trained."""

    action_space = MultiDiscrete([2, 2])


class Obeying(Echo):
    """In an actor, its step hangs if the file `hang` exists. With `once`, it deletes the file."""

    def __init__(self, hang, once=False):
        super().__init__()
        self.hang = Path(hang)
        self.once = once

    def step(self, action):
        if self.hang.exists() and "actor" in psutil.Process().cmdline()[0]:
            if self.once:
                self.hang.unlink()
            threading.Event().wait()
        return super().step(action)
