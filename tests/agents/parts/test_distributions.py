"""The distributions of actions."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from headrace.agents import make_agent
from headrace.agents.parts.distributions import Categorical, Gaussian, squashed_gaussian
from headrace.policies.exploring import draw_noise
from headrace.policies.spaces import action_to_choice
from tests.agents.helpers import KEY, SPEC, constant, explorer, initial_state, small, with_policy


def test_the_squashed_density_follows_the_change_of_variables():
    mean, std, noise = np.float32([[[0.3, -2]], [[0.5, 2]], [[1, -0.5]]])
    action, log_density = jax.jit(squashed_gaussian)(mean, np.log(std), noise)
    pre_tanh = np.float64(mean + std * noise)
    np.testing.assert_allclose(action, np.tanh(pre_tanh), rtol=1e-6)
    expected = (stats.norm.logpdf(pre_tanh, mean, std) - np.log(1 - np.tanh(pre_tanh) ** 2)).sum()
    assert log_density[0] == pytest.approx(expected, rel=1e-5)
    assert np.isfinite(jax.jit(squashed_gaussian)(mean + 50, np.log(std), noise)[1])


def test_a_gaussians_entropy_is_that_of_its_squashed_action():
    entropy = jax.jit(Gaussian.entropy)(Gaussian(jnp.full((20_000, 1), 0.3), jnp.log(0.7)), KEY)
    actions = np.tanh(np.random.default_rng(0).normal(0.3, 0.7, 200_000))
    assert entropy.mean() == pytest.approx(stats.differential_entropy(actions), abs=0.02)


def test_a_categorical_samples_by_its_probabilities():
    probs = [0.2, 0.5, 0.3]
    logits = np.log(np.float32(probs)) + 7
    spec = replace(SPEC, action_size=1, choices=3, action_bounds=((0,), (2,)))
    settings = small(algo="ppo")
    agent = make_agent(settings, spec)
    state = initial_state(agent)
    act = explorer(agent, with_policy(state, constant(state.learned["policy"], logits)))
    noise = draw_noise(spec, np.random.default_rng(0), 10_000)
    for run in (act, jax.jit(act)):
        action, extra_fields = run({"state": np.zeros((10_000, 3), np.float32)}, noise)
        picked = np.asarray(extra_fields["draw"])[:, 0].astype(int)
        np.testing.assert_allclose(np.bincount(picked) / 10_000, probs, atol=0.02)
        np.testing.assert_array_equal(action_to_choice(action, 3)[:, 0], picked)
        np.testing.assert_allclose(extra_fields["log_prob"], np.log(probs)[picked], rtol=1e-5)
    choices = Categorical(np.tile(logits, (10_000, 1)))
    log_probs = jax.jit(Categorical.log_prob)(choices, extra_fields["draw"])
    np.testing.assert_allclose(log_probs, extra_fields["log_prob"], rtol=1e-5)
    assert jax.jit(Categorical.entropy)(choices, KEY)[0] == pytest.approx(stats.entropy(probs))
