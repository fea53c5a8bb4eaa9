import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from headrace import BadInput
from headrace.agents.moments import Moments
from headrace.agents.optimiser import Optimiser
from headrace.agents.sac import Sac, squashed_gaussian
from headrace.core.settings import Settings
from headrace.core.specs import EnvSpec, transition_layout

SPEC = EnvSpec({"privileged_state": (5,), "state": (3,)}, False, 2, None, None)
SETTINGS = Settings(
    policy_layers=(8,), critic_layers=(8,), initial_temperature=0.5, target_entropy=-1.0, tau=0.25
)
KEY = jax.random.PRNGKey(0)


def make_batch(rows=4, offset=0.0):
    layout = transition_layout(SPEC)
    return layout.unpack(np.random.default_rng(0).random((rows, layout.width), np.float32) + offset)


def constant(network, outputs):
    """The weights of a network that gives `outputs` whatever it is shown."""
    zeros = jax.tree.map(jnp.zeros_like, network)
    zeros["params"]["Dense_1"]["bias"] = jnp.float32(outputs)
    return zeros


def test_the_squashed_density_follows_the_change_of_variables():
    mean, std, noise = np.float32([[[0.3, -2]], [[0.5, 2]], [[1, -0.5]]])
    action, log_density = squashed_gaussian(mean, np.log(std), noise)
    raw = np.float64(mean + std * noise)
    np.testing.assert_allclose(action, np.tanh(raw), rtol=1e-6)
    expected = (stats.norm.logpdf(raw, mean, std) - np.log(1 - np.tanh(raw) ** 2)).sum()
    assert log_density[0] == pytest.approx(expected, rel=1e-5)
    assert np.isfinite(squashed_gaussian(mean + 50, np.log(std), noise)[1])


def test_the_losses_by_hand():
    agent = Sac(SETTINGS, SPEC)
    state = agent.init(KEY)
    critic = state.learned.critics[0]
    # A spread output of -1 puts log std in the middle of [-5, 1].
    learned = state.learned._replace(
        policy=constant(state.learned.policy, [0, 0, -1, -1]),
        critics=(constant(critic, [3]), constant(critic, [5])),
    )
    state = state._replace(
        learned=learned,
        target_critics=(constant(critic, [12]), constant(critic, [10])),
        reward_moments=Moments(jnp.float32(3), jnp.float32(16), jnp.float32(1)),  # RMS 5
    )
    batch = make_batch(2) | {"reward": np.float32([5, 10]), "discount": np.float32([0.9, 0])}
    losses, errors, _ = agent.losses(learned, state, batch, jnp.zeros((2, 2, 2)))

    log_density = 2 * (2 - math.log(2 * math.pi) / 2)  # two actions at the mean, log std -2
    targets = np.array([1 + 0.9 * (10 - 0.5 * log_density), 2])
    assert losses["critic_loss"] == pytest.approx(
        ((3 - targets) ** 2 + (5 - targets) ** 2).mean() / 2
    )
    assert losses["policy_loss"] == pytest.approx(0.5 * log_density - 3)
    assert losses["temperature_loss"] == pytest.approx(math.log(0.5) * (1 - log_density / 2), 1e-5)
    np.testing.assert_allclose(errors, (abs(3 - targets) + abs(5 - targets)) / 2, rtol=1e-6)


def test_each_loss_moves_only_its_own_part():
    agent = Sac(SETTINGS, SPEC)
    state, noise = agent.init(KEY), jax.random.normal(KEY, (2, 4, 2))
    slopes = jax.jit(jax.jacrev(lambda own: agent.losses(own, state, make_batch(), noise)[0]))
    moved = {
        loss: [
            part
            for part, tree in slope._asdict().items()
            if any(map(np.any, jax.tree.leaves(tree)))
        ]
        for loss, slope in slopes(state.learned).items()
    }
    assert moved == {
        "critic_loss": ["critics"],
        "policy_loss": ["policy"],
        "temperature_loss": ["log_temperature"],
    }


def test_targets_move_by_tau_towards_the_critics():
    agent = Sac(SETTINGS, SPEC)
    old = agent.init(KEY)
    new = jax.jit(agent.update)(old, make_batch(), KEY, 0.0)[0]
    trees = (new.target_critics, old.target_critics, new.learned.critics)
    for target, before, critic in zip(*map(jax.tree.leaves, trees), strict=True):
        np.testing.assert_allclose(target, 0.75 * before + 0.25 * critic, atol=1e-7)


def test_the_saved_policy_is_the_mode_of_the_behaviour_far_from_zero_mean(monkeypatch):
    agent, batch = Sac(SETTINGS, SPEC), make_batch(50, offset=1000)
    state = jax.jit(agent.update)(agent.init(KEY), batch, KEY, 0.0)[0]
    params = agent.params(state)
    params = jax.device_get(params._replace(policy=jax.tree.map(lambda x: 5 * x, params.policy)))
    obs = {key: batch[f"obs/{key}"] for key in SPEC.obs}
    monkeypatch.setattr(jax.random, "normal", lambda key, shape: jnp.zeros(shape))
    mode, policy = agent.explore(params, obs, KEY)[0], agent.policy(params)
    assert mode.std() > 0.1
    for actions in (policy(obs), policy(obs["state"]), jax.jit(jax.vmap(policy))(obs)):
        np.testing.assert_allclose(actions, mode, atol=1e-6)
    np.testing.assert_allclose(policy(obs["state"][7].tolist()), mode[7], atol=1e-6)
    with pytest.raises(ValueError, match=r"shape \(3,\), not \(50, 5\)"):
        policy(obs["privileged_state"])


def test_privileged_observations_change_the_value_and_never_the_action():
    agent, batch, noise = Sac(SETTINGS, SPEC), make_batch(), jnp.ones((2, 4, 2))
    state, other = agent.init(KEY), batch | {"obs/privileged_state": -batch["obs/privileged_state"]}
    a, b = (agent.losses(state.learned, state, rows, noise)[2] for rows in (batch, other))
    assert a["value"] != b["value"]
    assert a["entropy"] == b["entropy"]
    with pytest.raises(BadInput, match=r"no 'pixels'\. Choose from privileged_state, state"):
        Sac(Settings(policy_obs="pixels"), SPEC)


def test_moments_of_batches_equal_those_of_the_whole():
    data = np.random.default_rng(0).normal(1000, 2, (30, 64, 3)) + np.arange(30)[:, None, None]
    moments = Moments.empty(3)
    for batch in data:
        moments = moments.add(np.float32(batch))
    np.testing.assert_allclose(moments.mean, data.mean((0, 1)), rtol=1e-6)
    np.testing.assert_allclose(moments.std, data.std((0, 1)), rtol=1e-4)


@pytest.mark.parametrize(
    ("schedule", "share"), [("constant", 1), ("linear", 1 / 3), ("cosine", 0.25)]
)
def test_the_step_size_two_thirds_through(schedule, share):
    optimiser = Optimiser(Settings(learning_rate=0.1, learning_rate_schedule=schedule))
    param = jnp.float32(0)
    moved, _ = optimiser.step(param, jnp.float32(7), optimiser.init(param), jnp.float32(2 / 3))
    assert moved == pytest.approx(-0.1 * share, rel=1e-4)  # Adam's first step is the step size
