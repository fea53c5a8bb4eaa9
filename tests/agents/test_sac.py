"""SAC: its losses and its target networks."""

import math

import jax
import numpy as np
import pytest
from scipy import stats

from headrace import BadInput
from tests.agents.helpers import (
    KEY,
    RMS_5,
    constant,
    initial_state,
    make_batch,
    small_agent,
    with_policy,
)

AGENT = small_agent("sac", initial_temperature=0.5, target_entropy=-1.0, tau=0.25)


@pytest.fixture(scope="module")
def state():
    return initial_state(AGENT)


@pytest.mark.parametrize("weight", [[1, 1], [0.5, 2]], ids=["uniform", "by priority"])
def test_the_losses_by_hand(state, weight):
    critic = state.learned["critics"][0]
    # A std output of -1 puts log std in the middle of [-5, 1].
    learned = state.learned | {
        "policy": constant(state.learned["policy"], [0, 0, -1, -1]),
        "critics": (constant(critic, [3]), constant(critic, [5])),
    }
    targets = {"critics": (constant(critic, [12]), constant(critic, [10]))}
    state = state._replace(learned=learned, targets=targets, reward_moments=RMS_5)
    batch = make_batch(2, reward=[5, 10], discount=[0.9, 0], weight=weight)
    sac = AGENT.algorithm
    critic_loss, of_critic = jax.jit(sac.critic_loss)(learned["critics"], state, batch, KEY)
    policy_loss, of_policy = jax.jit(sac.policy_loss)(learned["policy"], state, batch, KEY)

    noise = np.asarray(jax.random.normal(KEY, (2, 2)))
    pre_tanh = math.exp(-2) * noise
    log_density = (stats.norm.logpdf(noise) + 2 - np.log(1 - np.tanh(pre_tanh) ** 2)).sum(1)
    target = np.array([1 + 0.9 * (10 - 0.5 * log_density[0]), 2])
    row_losses = ((3 - target) ** 2 + (5 - target) ** 2) / 2
    assert critic_loss == pytest.approx((weight * row_losses).mean(), 1e-5)
    assert policy_loss == pytest.approx((weight * (0.5 * log_density - 3)).mean(), 1e-5)
    assert of_policy["entropy"] == pytest.approx(-log_density.mean() / 2, 1e-5)
    errors = (abs(3 - target) + abs(5 - target)) / 2
    np.testing.assert_allclose(of_critic["td_errors"], errors, rtol=1e-5)


@pytest.mark.parametrize(("target_entropy", "rises"), [(-50.0, False), (0.69, True)])
def test_the_temperature_moves_the_entropy_towards_its_target(state, target_entropy, rises):
    agent = small_agent("sac", initial_temperature=0.5, target_entropy=target_entropy)
    narrow = with_policy(state, constant(state.learned["policy"], [0, 0, -1, -1]))
    new, _, metrics = jax.device_get(jax.jit(agent.update)(narrow, make_batch(), KEY, 0.0))
    assert (new.learned["log_temperature"] > math.log(0.5)) == rises
    gap = metrics["entropy"] - target_entropy
    assert metrics["temperature_loss"] == pytest.approx(math.log(0.5) * gap, 1e-5)


def test_targets_move_by_tau_towards_the_critics(state):
    new = jax.jit(AGENT.update)(state, make_batch(), KEY, 0.0)[0]
    trees = jax.device_get((new.targets, state.targets, new.learned["critics"]))
    for target, before, critic in zip(*map(jax.tree.leaves, trees), strict=True):
        np.testing.assert_allclose(target, 0.75 * before + 0.25 * critic, atol=1e-7)


def test_privileged_observations_change_the_value_and_never_the_action(state):
    batch = make_batch()
    loss = jax.jit(AGENT.algorithm.policy_loss)
    other = batch | {"obs/privileged_state": -batch["obs/privileged_state"]}
    a, b = (loss(state.learned["policy"], state, rows, KEY)[1] for rows in (batch, other))
    assert a["value"] != b["value"]
    assert a["entropy"] == b["entropy"]


def test_an_observation_key_that_the_env_lacks_is_refused():
    with pytest.raises(BadInput, match=r"no 'pixels'\. Choose from privileged_state, state"):
        small_agent("sac", policy_obs="pixels")
