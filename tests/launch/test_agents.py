"""Whole runs of every algorithm, in this process."""

import logging
import re
from collections import Counter

import jax
import numpy as np
import pytest

from headrace.learner.updates import Updates
from tests import gym_toys, toys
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
    assert 9.3 <= result.summary["eval_return"] <= 9.5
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
def test_ppo_trains_on_every_step_and_on_none_older_than_the_cap(tmp_path, monkeypatch, max_lag):
    lags, start = [], Updates.start

    def watched(updates, feed, progress):
        rows = updates._layout.unpack(np.asarray(feed.rows))
        assert np.isfinite(rows["next_obs/state"]).all()
        lags.append(len(lags) - rows["version"][rows["valid"] == 1].min() // 32)  # updates a block
        return start(updates, feed, progress)

    monkeypatch.setattr(Updates, "start", watched)
    given = {"env": toys.named("Blowing"), "steps": 5000, "actors": 5, "max_lag": max_lag}
    result = train(tmp_path, **PPO | given).summary
    assert max(lags) == max_lag
    assert (result["env_steps"], result["samples_per_insert"], len(lags)) == (5120, 4, 10)
    assert result["bad_steps"] > 0
