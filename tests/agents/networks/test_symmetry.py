"""`--symmetry`: a mirrored observation gives the mirrored action, and the same value."""

import jax
import numpy as np
import pytest

import headrace
from headrace.agents import Supplied, make_agent
from headrace.config.settings import Settings
from headrace.core.specs import transition_layout
from headrace.envs.tasks.jax_task import JaxTask
from headrace.envs.tasks.mirror import symmetry_of
from headrace.policies.symmetry import Reflection, Symmetry
from tests import mirror_toys, own_agents
from tests.agents.helpers import initial_state, shaken, small
from tests.running import PPO, train

CART = mirror_toys.Cart()
ROWS = 30


@pytest.fixture(scope="module")
def task():
    return JaxTask(CART)


def trained(task, network=None, **settings):
    """An agent with random weights, whose normaliser has seen a lopsided batch, and that batch."""
    supplied = Supplied(None, network, network, symmetry_of(task, "cart"))
    agent = make_agent(small(**settings), task.spec, supplied)
    layout = transition_layout(task.spec)
    batch = layout.unpack(np.random.default_rng(0).random((ROWS, layout.width), np.float32) + 0.3)
    state = jax.jit(agent.algorithm.update_moments)(shaken(initial_state(agent), 0.5), batch)
    return agent, state, batch


def observed(batch):
    return {key: batch[f"obs/{key}"] for key in ("state", "privileged_state")}


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "sac", "layer_norm": True, "activation": "elu"},
        {"algo": "ppo", "memory": "gru"},
        {"algo": "ppo", "memory": "lstm"},
        {"algo": "td3", "network": own_agents.Residual},
    ],
    ids=["layer norm", "gru", "lstm", "a user's network"],
)
def test_the_saved_policy_and_its_exploration_are_symmetric(task, settings):
    agent, state, batch = trained(task, **settings)
    params = jax.device_get(agent.params(state))
    policy = agent.policy(params)
    mirrored, _ = jax.vmap(CART.mirror)(observed(batch), batch["action"])
    noise = batch["action"]
    actions = []
    for obs, own_noise in ((observed(batch), noise), (jax.device_get(mirrored), noise[:, ::-1])):
        _, carry = policy.step(obs, policy.initial_carry(ROWS))
        explored = agent.exploration.step(params.exploring, obs, own_noise, carry).action
        actions.append(np.stack([policy.step(obs, carry)[0], explored]))
    assert abs(actions[0] - actions[1]).max() > 0.05
    np.testing.assert_allclose(actions[0], actions[1][..., ::-1], atol=1e-5)


@pytest.mark.parametrize("network", [None, own_agents.Residual])
def test_a_mirrored_step_has_the_same_q_value(task, network):
    agent, state, batch = trained(task, network, algo="sac")
    obs, action = jax.vmap(CART.mirror)(observed(batch), batch["action"])
    mirrored = batch | {f"obs/{key}": x for key, x in obs.items()} | {"action": action}
    sac = agent.algorithm
    real, image = (
        sac.q_value(state.learned["critics"], sac.normalise(state, rows).obs, rows["action"])
        for rows in (batch, mirrored)
    )
    assert real.std() > 0.01
    np.testing.assert_allclose(real, image, atol=1e-5)


def test_an_actor_runs_a_plain_network(task):
    agent, _, _ = trained(task, algo="ppo")
    assert (agent.policy_spec.graph, agent.policy_spec.hidden_layers) == (None, (8,))


def test_the_normaliser_is_that_of_the_batch_with_its_mirror_image(task):
    _, state, batch = trained(task, algo="ppo")
    image, _ = jax.vmap(CART.mirror)(observed(batch), batch["action"])
    both = np.vstack(
        [np.hstack([x["state"], x["privileged_state"]]) for x in (observed(batch), image)]
    )
    np.testing.assert_allclose(state.obs_moments.mean, both.mean(0), atol=1e-6)
    np.testing.assert_allclose(state.obs_moments.variance, both.var(0), atol=1e-6)


def test_a_policy_that_sees_half_of_a_mirrored_pair_is_refused(task):
    across_keys = Symmetry(Reflection.permuting([2, 1, 0, 3, 4, 5]), Reflection.permuting([1, 0]))
    with pytest.raises(headrace.BadInput, match="policy_obs: the env's mirror swaps a key"):
        make_agent(Settings(), task.spec, Supplied(symmetry=across_keys))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "has no method mirror"),
        ({"env": mirror_toys.NoInverse}, r"line \d+\) is not its own inverse.*obs\['state'\]\[2\]"),
        ({"env": mirror_toys.Mixing}, r"does more to obs\['state'\]\[1\] than tied weights"),
        ({"env": mirror_toys.Flat}, "Give those that it takes"),
        ({"env": mirror_toys.Cart, "policy_layers": "16,15"}, "16,15 has an odd width"),
    ],
)
def test_what_cannot_be_tied_is_refused(tmp_path, settings, message):
    with pytest.raises(headrace.BadInput, match=message):
        train(tmp_path, symmetry=True, **settings)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_gymnasium_env_learns_a_policy_that_is_symmetric_about_its_middle_action(tmp_path):
    result = train(tmp_path, **PPO | {"env": mirror_toys.Slider, "steps": 10_000}, symmetry=True)
    np.testing.assert_allclose(result.policy([[-1], [0], [1]]).ravel(), [3, 2, 1], atol=0.3)
    assert result.policy([0.3]) + result.policy([-0.3]) == pytest.approx(4)
