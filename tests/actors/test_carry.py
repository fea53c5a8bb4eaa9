"""A policy's carry passes from step to step and from chunk to chunk, and ends with its episode."""

from functools import partial
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest

from headrace.actors.collectors import map_arrays
from headrace.actors.evaluator import Evaluator
from headrace.actors.opening import collector_for
from headrace.config.settings import Settings
from headrace.envs.api import EngineKind, ended
from headrace.envs.engines.engine import Engine
from headrace.envs.tasks.gymnasium_task import GymnasiumTask
from headrace.policies.exploring import deterministic
from tests import gym_toys, toys
from tests.actors.on_lanes import built
from tests.actors.scripted import step_counter

ENVS = 19
TIME_LIMIT = 7


class Uneven(toys.Blowing):
    """By its random tag, an episode terminates at step 3, goes bad at step 5, or runs on."""

    def step(self, state, action):
        state = super().step(state, action)
        return state.replace(done=jnp.float32((state.obs[0] == 3) & (state.obs[1] > 0.6)))


class UnevenGymnasium(gym_toys.Echo):
    """Ends its episodes as `Uneven` does."""

    def step(self, action):
        obs, reward, _, truncated, info = super().step(action)
        steps, _, tag = obs
        if steps == 5 and tag < 0.25:
            reward = np.nan
        return obs, reward, steps == 3 and tag > 0.6, truncated, info


class Paying(toys.Counting):
    """Earns its action."""

    def step(self, state, action):
        return super().step(state, action).replace(reward=action[0])


@pytest.fixture(scope="module", params=EngineKind, ids=lambda kind: kind.name.lower())
def collector(request):
    """Plays `step_counter` in envs whose first observation is the steps that they have taken."""
    if request.param is EngineKind.GYMNASIUM:
        settings = Settings(episode_length=TIME_LIMIT)
        task = GymnasiumTask(UnevenGymnasium(), UnevenGymnasium, settings)
        build = None
    else:
        task, build = built(Uneven, TIME_LIMIT)
    policy = step_counter(task.spec.obs["state"])
    collector = collector_for(task, Engine(request.param, build), ENVS, deterministic(policy.spec))
    return SimpleNamespace(
        restart=collector.restart, collect=partial(collector.collect, policy.arrays)
    )


def assert_counts_the_episodes_steps(chunk):
    steps_taken = chunk.obs["state"][..., 0]
    np.testing.assert_allclose(chunk.action[..., 0], np.tanh((steps_taken + 1) / 10), atol=1e-6)


def test_the_carry_follows_each_envs_episode_across_chunks(collector):
    collector.restart(np.random.default_rng(0))
    chunks = [collector.collect(5) for _ in range(4)]
    whole = map_arrays(lambda *parts: np.concatenate(parts), *chunks)
    results = whole.result
    assert results.terminated.any()
    assert results.truncated.any()
    assert results.bad.any()
    assert 0 < ended(results)[4].sum() < ENVS  # some episodes end with a chunk, and others go on
    assert_counts_the_episodes_steps(whole)


def test_a_restart_resets_the_carry(collector):
    for _ in range(2):
        collector.restart(np.random.default_rng(0))
        assert_counts_the_episodes_steps(collector.collect(5))


def test_the_evaluator_keeps_the_carry_for_a_whole_episode_and_no_longer():
    length = 60  # more than the evaluator collects at once
    task, build = built(Paying, length)
    open_collector = partial(collector_for, task, Engine(EngineKind.LANES, build), 3)
    evaluator = Evaluator(Settings(eval_episodes=3), open_collector)
    expected = np.tanh(np.arange(1, length + 1) / 10).sum()
    for ticket in range(2):
        evaluator.submit(ticket, step_counter((2,)))
        while evaluator.step():
            pass
        np.testing.assert_allclose(evaluator.status().evaluation.returns, expected, rtol=1e-6)
