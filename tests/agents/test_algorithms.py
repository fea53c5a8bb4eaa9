"""What all the algorithms have in common."""

import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import pytest

from headrace import BadInput
from headrace.agents import make_agent
from headrace.config.settings import ALGOS, Settings
from headrace.policies.exploring import draw_noise
from tests.agents.helpers import SPEC, explorer, initial_state, make_batch, shaken, small


@pytest.mark.parametrize("algo", ALGOS)
def test_an_actor_acts_alike_in_numpy_and_in_jax(algo):
    settings = small(algo=algo)
    agent = make_agent(settings, SPEC)
    act = explorer(agent, shaken(initial_state(agent)))
    obs = {"state": make_batch(50)["obs/state"]}
    noise = draw_noise(SPEC, np.random.default_rng(0), 50)
    in_numpy = jax.tree.leaves(act(obs, noise))
    in_jax = jax.tree.leaves(jax.jit(act)(obs, noise))
    for ours, jitted in zip(in_numpy, in_jax, strict=True):
        assert (type(ours), ours.dtype) == (np.ndarray, np.float32)
        np.testing.assert_allclose(ours, jitted, atol=1e-5)


@pytest.mark.parametrize("algo", ALGOS)
def test_the_saved_policy_is_the_mode_of_the_behaviour_far_from_zero_mean(algo):
    settings = small(algo=algo, precision="bfloat16")
    agent = make_agent(settings, SPEC)
    batch = make_batch(50, offset=1000)
    state = shaken(jax.jit(agent.algorithm.update_moments)(initial_state(agent), batch))
    obs = {key: batch[f"obs/{key}"] for key in SPEC.obs}
    mode = explorer(agent, state)(obs, np.zeros((50, 2), np.float32))[0]
    policy = agent.policy(jax.device_get(agent.params(state)))
    normalised = agent.algorithm.normalise(state, batch).obs
    in_learner = agent.algorithm.policy_outputs(state.learned["policy"], normalised)
    np.testing.assert_allclose(np.tanh(in_learner[:, :2]), mode, atol=0.03)  # it is in bfloat16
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


@pytest.mark.parametrize("algo", ALGOS)
def test_a_plain_network_is_stored_by_its_widths_and_its_activation(algo):
    agent = make_agent(Settings(algo=algo, policy_layers=(8, 6)), SPEC)
    policy = agent.policy(jax.device_get(agent.params(initial_state(agent))))
    stored = policy.description()
    assert "graph" not in stored
    assert stored["hidden_layers"] == (8, 6)
    assert stored["activation"] == ("tanh" if algo in ("ppo", "distill") else "relu")
    assert [policy.arrays[f"kernel_{n}"].shape for n in range(3)] == [(3, 8), (8, 6), (6, 2)]


def test_the_algorithms_and_their_options_load_without_numpy():
    script = "import sys, headrace.ext, headrace.config.settings; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_module_of_an_algorithm_can_be_imported_before_the_settings():
    subprocess.run([sys.executable, "-c", "import headrace.agents.ddpg"], check=True)
