"""What the tests of envs share."""

import numpy as np

from headrace.config import loader
from headrace.core import seeds
from headrace.envs import sources
from headrace.envs.engines import selection
from headrace.envs.loading import load_task, open_envs

# A user's file of factories that build on Playground.
PLAYGROUND_FACTORIES = """
def by_registry():
    from mujoco_playground import registry

    return registry.load("Op3Joystick")


def by_subclass():
    from mujoco_playground._src.locomotion.op3.joystick import Joystick

    return type("Mine", (Joystick,), {})()


def pendulum():
    import warp  # noqa: F401
    from mujoco_playground import registry

    return registry.load("PendulumSwingup")
"""


def load(env, **settings):
    """The task for settings given as a user would give them."""
    return load_task(loader.resolve({"env": env, **settings}))


def load_raw(env, **settings):
    """The env as its library gives it."""
    return sources.load(loader.resolve({"env": env, **settings}))


def kernels_of(task):
    """The task's lane kernels, which may not have been checked yet."""
    return selection.choose(task, "lanes").lane_build


def checked_engine(task, wanted="auto", report=lambda phase: None):
    return selection.verify(task, selection.choose(task, wanted, report), wanted, report)


def reset_envs(task, count, engine="auto", role="actor-0"):
    """A batch of envs that have just been reset, and the random stream that reset them."""
    envs = open_envs(task, selection.choose(task, engine), count)
    rng = seeds.stream(0, 0, role)
    envs.reset(np.arange(count), rng)
    return envs, rng
