"""Brax's and Playground's training wrappers are taken off, or the env is refused."""

import jax.numpy as jnp
import numpy as np
import pytest
from brax.envs.base import Wrapper
from brax.envs.wrappers import training

from headrace import BadInput
from headrace.envs.tasks.jax_task import JaxTask
from headrace.envs.tasks.training_wrappers import unwrap
from tests import toys
from tests.envs.helpers import load


class PaidByAge(Wrapper):
    """Earns the count of steps that an `EpisodeWrapper` keeps."""

    def step(self, state, action):
        state = self.env.step(state, action)
        return state.replace(reward=state.info["steps"])


class Hiding(toys.Toy):
    """Keeps a wrapped env where it cannot be found."""

    def __init__(self):
        self.reset = timed(toys.Counting()).reset
        self.step = timed(toys.Counting()).step


def timed(env, length=3, repeat=1):
    """As `brax.envs.create` wraps an env."""
    return training.AutoResetWrapper(training.EpisodeWrapper(env, length, repeat))


def test_a_time_limit_is_a_truncation_with_the_true_last_observation_under_a_users_wrapper():
    env = PaidByAge(timed(toys.Counting()))
    task = JaxTask(env)
    episode = task.reset(np.zeros(2, np.uint32))
    for _ in range(3):
        episode, result = task.step(episode, jnp.zeros(1))
    assert (result.terminated, result.truncated) == (False, True)
    assert (episode.obs["state"][0], result.reward) == (3, 3)
    assert isinstance(env.env, training.AutoResetWrapper)


def test_limits_that_are_asked_for_replace_the_wrappers():
    task = JaxTask(timed(toys.Counting(), 6, 2), episode_length=50, action_repeat=1)
    assert (task.episode_length, task.action_repeat) == (50, 1)


def test_wrappers_within_wrappers_multiply_their_repeats_and_end_at_the_first_limit():
    bare = unwrap(training.EvalWrapper(training.wrap(timed(toys.Counting(), 100, 2), 30, 3)))
    assert (bare.episode_length, bare.action_repeat) == (60, 6)


def test_an_envs_own_episode_length_is_kept():
    env = toys.Counting()
    env.episode_length = 1500
    assert unwrap(env) == (env, 1500, 1)


def randomized():
    return training.wrap(toys.Weighing(), randomization_fn=lambda model: (model, None))


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (randomized, "name the function with --randomize"),
        (lambda: PaidByAge(training.wrap(toys.Counting())), "PaidByAge is outside a VmapWrapper"),
        (lambda: PaidByAge(timed(toys.Counting(), 6, 2)), "PaidByAge is outside .*EpisodeWrapper"),
        (Hiding, "inner EpisodeWrapper, .* in place of envs.create"),
    ],
)
def test_a_wrapper_that_cannot_be_taken_off_is_refused_by_name(factory, message):
    with pytest.raises(BadInput, match=message):
        load(factory)
