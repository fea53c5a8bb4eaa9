"""Envs on lanes give what they give on XLA."""

import jax
import numpy as np
import pytest

from headrace.core import seeds
from headrace.envs.engines.lane_envs import LaneEnvs
from headrace.envs.tasks.jax_task import JaxTask
from tests import toys
from tests.envs.helpers import checked_engine, kernels_of, load, load_raw, reset_envs


@pytest.mark.slow
def test_lanes_play_the_same_episode_as_stock_brax():
    task = load("inverted_pendulum", backend="spring")
    stock = load_raw("inverted_pendulum", backend="spring")
    envs = LaneEnvs(kernels_of(task), task.spec, 11)
    envs.reset(np.arange(11), np.random.default_rng(3))
    state = jax.jit(jax.vmap(stock.reset))(seeds.keys(np.random.default_rng(3), 11))
    step = jax.jit(jax.vmap(stock.step))
    action = np.full((11, 1), 0.5, np.float32)
    for _ in range(12):
        state = step(state, action)
        result = envs.step(action)
        np.testing.assert_allclose(envs.observe()["state"], state.obs, atol=2e-3)
        assert (result.terminated == (state.done == 1)).all()
    # Brax calls a fallen pole a time-out in `info`; it is a termination.
    assert result.terminated.all()
    assert not result.truncated.any()


def test_a_masked_nan_is_zero_on_lanes_as_on_xla():
    class Masked(toys.Counting):
        def step(self, state, action):
            reward = (action[0] > 0) * jax.numpy.sqrt(action[0])
            return super().step(state, action).replace(reward=reward)

    task = JaxTask(Masked(), 10)
    engine = checked_engine(task, "lanes")
    envs = LaneEnvs(engine.lane_build, task.spec, 2)
    envs.reset(np.arange(2), np.random.default_rng(0))
    result = envs.step(np.float32([[0.25], [-0.25]]).repeat(task.spec.action_size, 1))
    assert (result.reward.tolist(), result.bad.any()) == ([0.5, 0], False)


def test_both_jax_engines_give_the_same_episodes_as_arrays():
    task = JaxTask(toys.Counting(), 10)
    episodes = []
    for engine in ("lanes", "xla"):
        envs, _ = reset_envs(task, 3, engine)
        envs.step(np.zeros((3, 1), np.float32))
        arrays = envs.state_arrays()
        assert len(arrays) == len(task.episode_names)
        episodes.append(task.episode_from(arrays))
    on_lanes, on_xla = episodes
    assert on_lanes.steps.tolist() == [1, 1, 1]
    jax.tree.map(np.testing.assert_array_equal, on_lanes, on_xla)
