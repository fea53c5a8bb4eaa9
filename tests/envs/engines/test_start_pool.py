"""The pool of fresh starts behind envs on lanes."""

import numpy as np
import pytest

from headrace.envs.engines.lane_envs import LaneEnvs
from headrace.envs.tasks.jax_task import JaxTask
from tests import toys
from tests.envs.helpers import kernels_of

COUNT = 19


@pytest.fixture
def envs():
    task = JaxTask(toys.Counting(), 10)
    return LaneEnvs(kernels_of(task), task.spec, COUNT)


def episode_tags(envs, rng, resets):
    """The random tag of each episode that these resets begin."""
    tags = []
    for which in map(np.array, resets):
        envs.reset(which, rng)
        tags += envs.observe()["state"][which, 1].tolist()
    return tags


def test_no_start_is_used_twice(envs):
    resets = [range(COUNT), *[[3], [0, 18], range(1, 18)] * 5]
    tags = episode_tags(envs, np.random.default_rng(0), resets)
    assert len(set(tags)) == len(tags) == COUNT + 100


def test_a_reset_of_every_env_forgets_the_spare_starts(envs):
    rng = np.random.default_rng(0)
    resets = [range(COUNT), [3], [0, 18]]
    state = rng.bit_generator.state
    first = episode_tags(envs, rng, resets)
    rng.bit_generator.state = state
    assert episode_tags(envs, rng, resets) == first


def test_a_start_comes_from_the_stream_that_is_given(envs):
    envs.reset(np.arange(COUNT), np.random.default_rng(0))
    tags = [episode_tags(envs, np.random.default_rng(seed), [[5]]) for seed in (1, 2, 1)]
    assert tags[0] == tags[2] != tags[1]
