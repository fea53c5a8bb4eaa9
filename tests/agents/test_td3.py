"""TD3 and DDPG: their losses, the policy's delay and their exploration."""

import jax
import numpy as np
import pytest

from headrace.agents import make_agent
from headrace.policies.exploring import draw_noise
from tests.agents.helpers import (
    KEY,
    RMS_5,
    SPEC,
    constant,
    differs,
    explorer,
    initial_state,
    make_batch,
    small,
    small_agent,
)


def reading_the_action(critic, offset):
    """A critic whose value is `offset` plus the first action."""
    weights = constant(critic, [offset - 1])
    weights["params"]["Dense_0"]["kernel"][-2, 0] = weights["params"]["Dense_0"]["bias"][0] = 1
    weights["params"]["Dense_1"]["kernel"][0, 0] = 1
    return weights


def known_state(agent, policy_output=0.0):
    """The target policy plays 0.8. The critics add 3 and 2 to the action, and targets 12 and 10."""
    state = initial_state(agent)
    policy, critics = state.learned["policy"], state.learned["critics"]
    learned = {
        "policy": constant(policy, [policy_output, 0]),
        "critics": tuple(map(reading_the_action, critics, [3, 2])),
    }
    targets = {
        "policy": constant(policy, [np.arctanh(0.8), 0]),
        "critics": tuple(map(reading_the_action, critics, [12, 10])),
    }
    return state._replace(learned=learned, targets=targets, reward_moments=RMS_5)


@pytest.mark.parametrize(
    ("algo", "target_offset", "values"), [("td3", 10, [3, 2]), ("ddpg", 12, [3])]
)
def test_the_critic_loss_by_hand(algo, target_offset, values):
    """TD3 cuts its noise to 2.5 deviations and its action to 1. The lower target counts."""
    agent = small_agent(algo, target_noise=0.2)
    state = known_state(agent)
    rows = 400
    noise = np.asarray(jax.random.normal(KEY, (rows, 2)))[:, 0]
    assert noise.min() < -2.5
    next_action = (0.8 + 0.2 * noise.clip(-2.5, 2.5)).clip(-1, 1) if algo == "td3" else 0.8
    columns = {"reward": [5, 5, 5, 10], "discount": [0.9, 0.9, 0.5, 0], "weight": [1, 1, 2, 0.5]}
    reward, discount, weight = (np.resize(column, rows) for column in columns.values())
    batch = make_batch(
        rows, reward=reward, discount=discount, action=np.zeros((rows, 2)), weight=weight
    )
    critic_loss = jax.jit(agent.algorithm.critic_loss)
    loss, metrics = critic_loss(state.learned["critics"], state, batch, KEY)
    errors = metrics["td_errors"]
    target = reward / 5 + discount * (target_offset + next_action)
    td_errors = np.array(values)[:, None] - target
    assert loss == pytest.approx((weight * td_errors**2).mean(), rel=1e-5)
    np.testing.assert_allclose(errors, abs(td_errors).mean(0), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("output", "penalty"), [(0.5, 0), (-5.0, 3**2 / 2)])
def test_the_policy_climbs_the_first_critic_and_is_pulled_out_of_saturation(output, penalty):
    agent = small_agent("td3")
    state = known_state(agent, output)
    loss, _ = jax.jit(agent.algorithm.policy_loss)(
        state.learned["policy"], state, make_batch(), KEY
    )
    assert loss == pytest.approx(penalty - (3 + np.tanh(output)), rel=1e-5)


@pytest.mark.parametrize(("algo", "moves"), [("td3", [1, 0, 0, 1]), ("ddpg", [1, 1, 1, 1])])
def test_the_policy_waits_for_the_critics(algo, moves):
    agent = small_agent(algo, policy_delay=3)
    state = initial_state(agent)
    update = jax.jit(agent.update)
    for expected in moves:
        old, state = jax.device_get((state, update(state, make_batch(), KEY, 0.0)[0]))
        assert differs(old.learned["critics"], state.learned["critics"])
        assert differs(old.learned["policy"], state.learned["policy"]) == expected


def test_exploration_noise_differs_from_env_to_env():
    settings = small(algo="td3", noise_min=0.0, noise_max=0.32)
    agent = make_agent(settings, SPEC)
    obs = {k: np.zeros((4, *s)) for k, s in SPEC.obs.items()}
    noises = draw_noise(SPEC, np.random.default_rng(0), 5000, 4)
    act = explorer(agent, known_state(agent))
    actions = np.array([act(obs, noise)[0] for noise in noises])
    np.testing.assert_allclose(actions.std((0, 2)), [0.04, 0.12, 0.2, 0.28], rtol=0.03)
    assert abs(actions).max() == 1
