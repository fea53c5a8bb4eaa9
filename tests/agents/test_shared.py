"""What all the algorithms have in common."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from headrace import BadInput
from headrace.agents import AGENTS, make_agent
from headrace.agents.parts.distributions import Categorical, Gaussian, squashed_gaussian
from headrace.agents.parts.moments import Moments
from headrace.agents.parts.optimiser import Optimiser
from headrace.agents.parts.state import State
from headrace.config.settings import ALGOS, Settings
from headrace.core.specs import action_to_choice
from headrace.policies.exploring import draw_noise
from tests.agents.helpers import KEY, SPEC, begin, constant, explorer, make_batch, small


def test_the_squashed_density_follows_the_change_of_variables():
    mean, std, noise = np.float32([[[0.3, -2]], [[0.5, 2]], [[1, -0.5]]])
    action, log_density = jax.jit(squashed_gaussian)(mean, np.log(std), noise)
    raw = np.float64(mean + std * noise)
    np.testing.assert_allclose(action, np.tanh(raw), rtol=1e-6)
    expected = (stats.norm.logpdf(raw, mean, std) - np.log(1 - np.tanh(raw) ** 2)).sum()
    assert log_density[0] == pytest.approx(expected, rel=1e-5)
    assert np.isfinite(jax.jit(squashed_gaussian)(mean + 50, np.log(std), noise)[1])


def test_a_gaussians_entropy_is_that_of_its_squashed_action():
    entropy = jax.jit(Gaussian.entropy)(Gaussian(jnp.full((20_000, 1), 0.3), jnp.log(0.7)), KEY)
    actions = np.tanh(np.random.default_rng(0).normal(0.3, 0.7, 200_000))
    assert entropy.mean() == pytest.approx(stats.differential_entropy(actions), abs=0.02)


def test_a_categorical_draws_by_its_probabilities():
    chances, spec = [0.2, 0.5, 0.3], replace(SPEC, action_size=1, choices=3)
    spec, logits = replace(spec, action_bounds=((0,), (2,))), np.log(np.float32(chances)) + 7
    agent = make_agent(settings := small(algo="ppo"), spec)
    params = agent.params(begin(agent))
    act = explorer(settings, agent, params._replace(policy=constant(params.policy, logits)))
    noise = draw_noise(spec, np.random.default_rng(0), 10_000)
    for run in (act, jax.jit(act)):
        action, extra_fields = run({"state": np.zeros((10_000, 3), np.float32)}, noise)
        picked = np.asarray(extra_fields["draw"])[:, 0].astype(int)
        np.testing.assert_allclose(np.bincount(picked) / 10_000, chances, atol=0.02)
        np.testing.assert_array_equal(action_to_choice(action, 3)[:, 0], picked)
        np.testing.assert_allclose(extra_fields["log_prob"], np.log(chances)[picked], rtol=1e-5)
    choices = Categorical(np.tile(logits, (10_000, 1)))
    log_probs = jax.jit(Categorical.log_prob)(choices, extra_fields["draw"])
    np.testing.assert_allclose(log_probs, extra_fields["log_prob"], rtol=1e-5)
    assert jax.jit(Categorical.entropy)(choices, KEY)[0] == pytest.approx(stats.entropy(chances))


@pytest.mark.parametrize("algo", ALGOS)
def test_an_actor_acts_alike_in_numpy_and_in_jax(algo):
    agent = make_agent(settings := small(algo=algo), SPEC)
    params = agent.params(begin(agent))
    act = explorer(settings, agent, jax.tree.map(lambda x: 8 * x, params))
    given = {"state": make_batch(50)["obs/state"]}, draw_noise(SPEC, np.random.default_rng(0), 50)
    for ours, jitted in zip(
        *map(jax.tree.leaves, (act(*given), jax.jit(act)(*given))), strict=True
    ):
        assert (type(ours), ours.dtype) == (np.ndarray, np.float32)
        np.testing.assert_allclose(ours, jitted, atol=1e-5)


@pytest.mark.parametrize("algo", ALGOS)
def test_the_saved_policy_is_the_mode_of_the_behaviour_far_from_zero_mean(algo):
    settings = small(algo=algo, precision="bfloat16")
    agent, batch = AGENTS[algo](settings, SPEC), make_batch(50, offset=1000)
    params = jax.device_get(agent.params(jax.jit(agent._measured)(begin(agent), batch)))
    params = params._replace(policy=jax.tree.map(lambda x: 8 * x, params.policy))
    obs = {key: batch[f"obs/{key}"] for key in SPEC.obs}
    mode = explorer(settings, agent, params)(obs, np.zeros((50, 2), np.float32))[0]
    policy = agent.policy(params)
    learners = agent._outputs(
        params.policy, params.obs_moments.normalise(agent._inputs.flatten(obs))
    )
    np.testing.assert_allclose(np.tanh(learners[:, :2]), mode, atol=0.03)  # it is in bfloat16
    assert mode.std() > 0.1
    for actions in (policy(obs), policy(obs["state"]), jax.jit(jax.vmap(policy))(obs)):
        np.testing.assert_allclose(actions, mode, atol=2e-6)
    np.testing.assert_allclose(policy(obs["state"][7].tolist()), mode[7], atol=2e-6)
    with pytest.raises(ValueError, match=r"shape \(3,\), not \(50, 5\)"):
        policy(obs["privileged_state"])


@pytest.mark.parametrize("algo", ["sac", "td3", "ddpg"])
def test_a_discrete_action_is_refused_by_name(algo):
    with pytest.raises(BadInput, match=rf"{algo} cannot .* Discrete\(3\)\. Use --algo ppo"):
        make_agent(Settings(algo=algo), replace(SPEC, choices=3))


def test_moments_of_batches_equal_those_of_the_rows_that_count():
    rng, moments, add = np.random.default_rng(0), Moments.empty(3), jax.jit(Moments.add)
    data = rng.normal(1000, 2, (30, 64, 3)) + np.arange(30)[:, None, None]
    counted = rng.random((30, 64)) < np.linspace(0, 1, 30)[:, None]  # none of the first batch
    whole = Moments.empty(3)
    for batch, mask in zip(np.float32(data), np.float32(counted), strict=True):
        moments, whole = add(moments, batch * mask[:, None], mask), add(whole, batch)
    for got, rows in ((moments, data[counted]), (whole, data.reshape(-1, 3))):
        np.testing.assert_allclose(got.mean, rows.mean(0), rtol=1e-6)
        np.testing.assert_allclose(got.std, rows.std(0), rtol=1e-4)


@pytest.mark.parametrize(
    ("schedule", "share"), [("constant", 1), ("linear", 1 / 3), ("cosine", 0.25)]
)
def test_the_step_size_two_thirds_through(schedule, share):
    optimiser = Optimiser(Settings(learning_rate=0.1, learning_rate_schedule=schedule))
    learned = {"moved": jnp.float32(0), "resting": jnp.float32(0)}
    state = State(learned, {}, None, None, optimiser.init(learned))
    learned = jax.jit(optimiser.step)(state, {"moved": 7.0}, 2 / 3).learned
    # Adam's first step is the step size.
    assert learned == {"moved": pytest.approx(-0.1 * share, rel=1e-4), "resting": 0}
