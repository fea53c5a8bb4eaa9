"""SAC: its losses and its target networks."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from headrace import BadInput
from tests.agents.helpers import (
    KEY,
    RMS_5,
    constant,
    initial_state,
    make_batch,
    small_agent,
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
    losses, errors, _ = jax.jit(AGENT.losses)(learned, state, batch, jnp.zeros((2, 2, 2)))

    log_density = 2 * (2 - math.log(2 * math.pi) / 2)  # two actions at the mean, log std -2
    target = np.array([1 + 0.9 * (10 - 0.5 * log_density), 2])
    row_losses = ((3 - target) ** 2 + (5 - target) ** 2) / 2
    assert losses["critic_loss"] == pytest.approx((weight * row_losses).mean())
    assert losses["policy_loss"] == pytest.approx(np.mean(weight) * (0.5 * log_density - 3))
    assert losses["temperature_loss"] == pytest.approx(math.log(0.5) * (1 - log_density / 2), 1e-5)
    np.testing.assert_allclose(errors, (abs(3 - target) + abs(5 - target)) / 2, rtol=1e-6)


def test_each_loss_moves_only_its_own_part(state):
    noise = jax.random.normal(KEY, (2, 4, 2))
    jacobian = jax.jit(jax.jacrev(lambda own: AGENT.losses(own, state, make_batch(), noise)[0]))
    moved = {
        loss: [part for part, tree in grads.items() if any(map(np.any, jax.tree.leaves(tree)))]
        for loss, grads in jax.device_get(jacobian(state.learned)).items()
    }
    assert moved == {
        "critic_loss": ["critics"],
        "policy_loss": ["policy"],
        "temperature_loss": ["log_temperature"],
    }


def test_targets_move_by_tau_towards_the_critics(state):
    new = jax.jit(AGENT.update)(state, make_batch(), KEY, 0.0)[0]
    trees = jax.device_get((new.targets, state.targets, new.learned["critics"]))
    for target, before, critic in zip(*map(jax.tree.leaves, trees), strict=True):
        np.testing.assert_allclose(target, 0.75 * before + 0.25 * critic, atol=1e-7)


def test_privileged_observations_change_the_value_and_never_the_action(state):
    batch = make_batch()
    noise = jnp.ones((2, 4, 2))
    losses = jax.jit(AGENT.losses)
    other = batch | {"obs/privileged_state": -batch["obs/privileged_state"]}
    a, b = (losses(state.learned, state, rows, noise)[2] for rows in (batch, other))
    assert a["value"] != b["value"]
    assert a["entropy"] == b["entropy"]


def test_an_observation_key_that_the_env_lacks_is_refused():
    with pytest.raises(BadInput, match=r"no 'pixels'\. Choose from privileged_state, state"):
        small_agent("sac", policy_obs="pixels")
