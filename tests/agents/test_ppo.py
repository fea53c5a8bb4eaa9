"""PPO: its advantages, its correction for lag, its losses and its exploration."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import stats

from headrace.agents import make_agent
from headrace.data_mode import data_mode
from tests.agents.helpers import (
    KEY,
    SPEC,
    constant,
    explorer,
    initial_state,
    make_batch,
    small,
    small_agent,
    with_policy,
)


def known_state(agent, value):
    """The policy samples from a standard normal, and the critic always says `value`."""
    state = initial_state(agent)
    policy, critic = state.learned["policy"], state.learned["critic"]
    return state._replace(
        learned={"policy": constant(policy, [0, 0]), "critic": constant(critic, [value])}
    )


def test_advantages_bootstrap_on_a_time_limit_and_stop_at_every_end():
    """Three steps in each of four envs. The second step is: plain, a time limit, an end, bad."""
    agent = small_agent("ppo", discount=0.75, gae_lambda=0.8)
    columns = {"reward": 3, "discount": 0.75, "truncated": 0, "valid": 1}
    columns["log_prob"] = 2 * stats.norm.logpdf(0)  # the policy has not moved
    rows = make_batch(12, draw=np.zeros((12, 2)), **{k: [x] * 12 for k, x in columns.items()})
    steps = {name: x.reshape(3, 4, *x.shape[1:]) for name, x in rows.items()}
    steps["truncated"][1, 1], steps["discount"][1, 2] = 1, 0
    for column in steps.values():
        column[1, 3] = 0
    state, prepared = jax.jit(agent.prepare)(known_state(agent, value=1), steps)

    # Rewards become 3 / 3 / sqrt(4). An error is 0.5 + 0.75 - 1, or 0.5 - 1 at an end.
    # 0.75 x 0.8 = 0.6 of the next advantage carries back.
    expected = np.array([[0.49, 0.4, -0.05, 0.25], [0.4, 0.25, -0.5, 0], [0.25] * 4]).ravel()
    np.testing.assert_allclose(prepared["target"], 1 + expected, atol=1e-5)
    good = np.arange(12) != 7
    np.testing.assert_allclose(prepared["advantage"][good], stats.zscore(expected[good]), atol=1e-4)
    assert prepared["advantage"][7] == 0
    assert state.reward_moments.mean == pytest.approx(3)


def test_each_step_bootstraps_from_its_own_next_observation():
    """Env 0 goes on, env 1 has two time limits, and env 2 has a bad step."""
    agent = small_agent("ppo", discount=0.75, gae_lambda=0)
    layout = data_mode(small(algo="ppo")).layout(SPEC, agent.extra_fields)
    packed = np.zeros((5, 3, layout.width), np.float32)
    steps = layout.unpack(packed)
    steps["discount"][...], steps["valid"][...] = 0.75, 1
    steps["truncated"][[0, 2], 1] = 1
    rng = np.random.default_rng(0)
    for key, shape in SPEC.obs.items():
        seen = rng.normal(size=(6, 3, *shape))
        steps[f"obs/{key}"][...], steps[f"next_obs/{key}"][...] = seen[:-1], seen[1:]
        steps[f"next_obs/{key}"][[0, 2], 1] = rng.normal(size=(2, *shape))
    packed[3, 2] = 0
    state, prepared = jax.jit(agent.prepare)(initial_state(agent), steps)

    rows = layout.unpack(packed.reshape(15, -1))
    next_obs = agent.algorithm.normalise(state, rows).next_obs
    next_value = agent.algorithm.value(state.learned["critic"], prepared | {"obs": next_obs})
    good = rows["valid"] > 0
    np.testing.assert_allclose(prepared["target"][good], 0.75 * next_value[good], atol=1e-6)
    assert np.ptp(next_value) > 1e-3


def test_an_empty_array_in_the_observation_does_not_stop_a_rollout():
    spec = replace(SPEC, obs={"contacts": (0,), "goal": (3,)})
    settings = small(algo="ppo")
    agent = make_agent(settings, spec)
    layout = data_mode(settings).layout(spec, agent.extra_fields)
    rollout = layout.unpack(np.zeros((3, 4, layout.width), np.float32))
    _, prepared = jax.eval_shape(agent.prepare, jax.eval_shape(agent.init, KEY), rollout)
    assert prepared["obs"].shape == (12, 3)


def test_a_lagging_row_is_weighed_by_how_much_likelier_it_has_become_up_to_a_limit():
    agent = small_agent("ppo")
    now = 2 * stats.norm.logpdf(0)
    columns = {"reward": [1, 3, 1, 3], "discount": [0] * 4, "valid": [1] * 4}
    rows = make_batch(draw=np.zeros((4, 2)), log_prob=now - np.log([1, 0.5, 2, 100]), **columns)
    prepared = jax.jit(agent.prepare)(known_state(agent, 0), {k: x[None] for k, x in rows.items()})[
        1
    ]
    np.testing.assert_allclose(prepared["proximal_log_prob"], now, rtol=1e-6)
    np.testing.assert_allclose(prepared["advantage"], [-1, 0.5, -2, 5], rtol=1e-4)


def test_the_losses_by_hand_with_the_ratio_taken_against_the_proximal_policy():
    agent = small_agent("ppo", clip_range=0.2)
    samples = np.linspace(-1, 1, 10).reshape(5, 2)
    ratios = np.array([1.5, 1.5, 0.5, 0.5, 1.1])
    batch = {
        "obs": np.zeros((5, 8)),
        "carry": np.zeros((5, 0)),
        "next_carry": np.zeros((5, 0)),
        "pre_tanh_action": samples,
        "proximal_log_prob": stats.norm.logpdf(samples).sum(1) - np.log(ratios),
        "log_prob": stats.norm.logpdf(samples).sum(1) - 1,
        "advantage": np.array([1.0, -1, 2, -2, 0]),
        "target": np.array([1.0, 2, 3, 5, 100]),
        "valid": np.array([1.0, 1, 1, 1, 0]),
    }
    _, _, metrics = jax.jit(agent.update)(known_state(agent, value=2), batch, KEY, 0.0)
    assert metrics["policy_loss"] == pytest.approx(-(1.2 - 1.5 + 1 - 1.6) / 5, rel=1e-4)
    assert metrics["critic_loss"] == pytest.approx((1 + 0 + 1 + 9) / 5)
    assert metrics["clipped_share"] == pytest.approx(4 / 5)
    assert metrics["kl"] == pytest.approx(4 / 5 * (np.e - 2), rel=1e-4)  # from the behaviour policy


def test_an_explored_row_carries_its_pre_tanh_action_and_its_log_probability():
    settings = small(algo="ppo", initial_std=0.3)
    agent = make_agent(settings, SPEC)
    state = initial_state(agent)
    policy = constant(state.learned["policy"], [0.5, -1])
    policy["params"]["log_std"] = state.learned["policy"]["params"]["log_std"]
    obs = {key: np.zeros((4, *shape)) for key, shape in SPEC.obs.items()}
    action, extra_fields = explorer(agent, with_policy(state, policy))(
        obs, np.float32(np.mgrid[:4, :2][0] - 1)
    )
    np.testing.assert_allclose(action, np.tanh(extra_fields["draw"]), atol=1e-6)
    expected = stats.norm.logpdf(extra_fields["draw"], [0.5, -1], 0.3).sum(1)
    np.testing.assert_allclose(extra_fields["log_prob"], expected, atol=1e-5)


def test_privileged_observations_change_the_value_and_never_the_action():
    agent = small_agent("ppo")
    state = initial_state(agent)
    obs = np.ones((2, 8), np.float32)
    obs[1, 3:] = -1
    first, second = agent.algorithm.value(
        state.learned["critic"], {"obs": obs, "next_carry": obs[:, :0]}
    )
    assert first != second
    seen = {"state": obs[:, :3], "privileged_state": obs[:, 3:]}
    act = explorer(agent, state)
    np.testing.assert_array_equal(*act(seen, np.ones((2, 2), np.float32))[0])
