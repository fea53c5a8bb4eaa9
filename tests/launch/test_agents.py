"""Whole runs of every algorithm, in this process."""

import logging
import re
from collections import Counter

import jax
import numpy as np
import pytest

from headrace.launch.runtime.assembly import Factories
from headrace.learner.updates import Updates
from tests import gym_toys, toys
from tests.launch.hooks import train_on
from tests.running import PPO, train

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "sac", "critic_atoms": 51, "priority_exponent": 0.6, "shards": 2},
        {"algo": "td3", "target_noise": 0.05},
        {"algo": "ddpg"},
        PPO | {"actors": 2, "shards": 2},
    ],
    ids=["sac, distributional and prioritised", "td3", "ddpg", "ppo"],
)
def test_each_learns_the_toy_to_its_known_best_and_compiles_once(tmp_path, caplog, settings):
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        result = train(tmp_path, **{"steps": 40_000} | settings)
    assert 9.2 <= result.summary["eval_return"] <= 9.5  # DDPG ends at 9.24 to 9.43, by seed
    np.testing.assert_allclose(result.policy([[99], [100], [101]]).ravel(), [1, 0, -1], atol=0.1)
    compiles = Counter(re.findall(r"Compiling jit\((\w+)\)", caplog.text))
    assert compiles["_block"] == 1


def test_ppo_learns_a_discrete_action_and_the_policy_gives_the_envs_own_number(tmp_path):
    result = train(tmp_path, **PPO | {"env": gym_toys.Naming, "steps": 15_000, "discount": 0.1})
    assert result.summary["eval_return"] == 10
    assert result.policy([[5], [6], [7]]).tolist() == [5, 6, 7]
    assert gym_toys.Naming.action_space.contains(result.policy([6]))
    assert jax.jit(result.policy)(np.float32([7])) == 7


@pytest.mark.parametrize("max_lag", [0, 2])
def test_ppo_trains_on_every_step_and_on_none_older_than_the_cap(tmp_path, max_lag):
    updates_per_block = 32
    lags = []

    class WatchedUpdates(Updates):
        def start(self, device_batch, progress):
            rows = self._layout.unpack(np.asarray(device_batch.rows))
            assert np.isfinite(rows["next_obs/state"]).all()
            oldest_version = rows["version"][rows["valid"] == 1].min()
            lags.append(len(lags) - oldest_version // updates_per_block)
            return super().start(device_batch, progress)

    given = {"env": toys.named("Blowing"), "steps": 5000, "actors": 5, "max_lag": max_lag}
    result = train_on(Factories(make_updates=WatchedUpdates), tmp_path, **PPO | given)
    assert max(lags) == max_lag
    assert (result["env_steps"], result["samples_per_insert"], len(lags)) == (5120, 4, 10)
    assert result["bad_steps"] > 0
