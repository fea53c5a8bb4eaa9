"""A policy with memory: how the learner replays it, and how it is loaded and exported."""

import jax
import numpy as np
import onnxruntime
import pytest

import headrace
from headrace.config import loader
from headrace.config.settings import Settings
from headrace.core.messages import Checkpoint
from headrace.data_mode import data_mode
from headrace.replay_server.queue_reader import QueueReader
from headrace.tools import export
from tests import saved
from tests.agents.helpers import SPEC, initial_state, shaken, small_agent

STEPS = 6
ENVS = 4


@pytest.fixture(scope="module", params=["gru", "lstm"])
def agent_and_state(request):
    agent = small_agent("ppo", memory=request.param, chunk_steps=STEPS, discount=0.5, gae_lambda=0)
    return agent, shaken(initial_state(agent))


@pytest.fixture(scope="module")
def policy(agent_and_state):
    agent, state = agent_and_state
    return agent.policy(jax.device_get(agent.params(state)))


def rollout(agent, state):
    """An actor's steps from the middle of its episodes. Env 1 reaches a time limit at step 2."""
    rng = np.random.default_rng(0)
    layout = data_mode(Settings(algo="ppo")).layout(SPEC, agent.extra_fields)
    rows = layout.unpack(np.zeros((STEPS, ENVS, layout.width), np.float32))
    arrays = agent.exploring(agent.params(state))
    carry = rng.normal(size=agent.exploration.initial_carry(ENVS).shape).astype("f")
    rows["truncated"][2, 1] = 1
    for key, shape in SPEC.obs.items():
        seen = rng.normal(size=(STEPS + 1, ENVS, *shape))
        rows[f"obs/{key}"][...] = seen[:-1]
        rows[f"next_obs/{key}"][...] = seen[1:]
    for step in range(STEPS):
        noise = rng.normal(size=(ENVS, 2)).astype("f")
        decision = agent.exploration.step(arrays, {"state": rows["obs/state"][step]}, noise, carry)
        for name, field in decision.extra_fields.items():
            rows[name][step] = field
        carry = decision.carry * (1 - rows["truncated"][step, :, None]).astype("f")
    rows["valid"][...] = 1
    rows["discount"][...] = 0.5
    return rows


def with_fixed_moments(state):
    return state._replace(obs_moments=state.obs_moments._replace(batches=np.float32(1e5)))


def test_the_learner_replays_what_the_actor_remembered_across_an_episodes_end(agent_and_state):
    agent, state = agent_and_state
    rows = rollout(agent, state)
    _, columns = jax.jit(agent.prepare)(with_fixed_moments(state), rows)
    np.testing.assert_allclose(columns["proximal_log_prob"], rows["log_prob"].ravel(), atol=1e-3)

    settings = Settings(algo="ppo", memory="gru", envs_per_actor=ENVS, chunk_steps=STEPS)
    settings = Settings(**vars(settings) | {"batch_size": 2 * STEPS, "updates_per_call": 2})
    reader = QueueReader(None, settings, np.random.default_rng(0), list)
    for order in reader._shuffled_batches()[:2]:
        batch = {name: column[order] for name, column in columns.items()}
        distribution = agent.algorithm.distribution(state.learned["policy"], batch)
        log_prob = distribution.log_prob(batch["pre_tanh_action"])
        np.testing.assert_allclose(log_prob, batch["log_prob"], atol=1e-3)


def test_a_time_limit_bootstraps_from_the_memory_that_the_episode_had(agent_and_state):
    agent, state = agent_and_state
    prepare = jax.jit(agent.prepare)
    cut = rollout(agent, state)
    whole = cut | {"truncated": 0 * cut["truncated"], "carry": cut["carry"].copy()}
    whole["carry"][3, 1] = 1  # not zeros, so its episode goes on
    targets = [prepare(with_fixed_moments(state), rows)[1]["target"] for rows in (cut, whole)]
    with_cut, without = np.reshape(targets, (2, STEPS, ENVS))[:, :, 1]
    np.testing.assert_allclose(with_cut[:3], without[:3], atol=1e-6)
    assert abs(with_cut[3] - without[3]) > 1e-4


def test_onnx_with_its_carry_follows_the_loaded_policy_for_an_episode(policy, tmp_path):
    loaded = headrace.load_policy(saved.run(tmp_path / "run", policy, env="gone.py:Env"))
    model = export.to_onnx(Checkpoint(loaded, 0, 0), Settings())
    assert "differs from JAX" in export.check(model, loaded)
    session = onnxruntime.InferenceSession(model)
    carry = onnx_carry = loaded.initial_carry(3)
    for obs in np.random.default_rng(0).normal(size=(200, 3, 3)).astype("f"):
        action, carry = loaded.step(obs, carry)
        onnx_action, onnx_carry = session.run(None, {"obs": obs, "carry": onnx_carry})
        np.testing.assert_allclose(onnx_action, action, atol=1e-5)
    assert abs(action - loaded.step(obs, 0 * carry)[0]).max() > 0.01


def test_one_observation_takes_a_carry_of_one_row(policy):
    action, carry = policy.step([1, 2, 3], policy.initial_carry(1))
    assert (action.shape, carry.shape) == ((2,), policy.initial_carry(1).shape)
    with pytest.raises(ValueError, match=r"policy.initial_carry\(5\)"):
        policy.step(np.zeros((5, 3)), carry)


def test_a_plain_call_warns_that_it_forgets(policy):
    with pytest.warns(UserWarning, match="policy.step"):
        action = policy([1, 2, 3])
    np.testing.assert_array_equal(action, policy.step([1, 2, 3], policy.initial_carry(1))[0])


def test_a_policy_without_memory_steps_too():
    plain = saved.policy((3,), 2)
    action, carry = plain.step(np.ones((4, 3)), plain.initial_carry(4))
    np.testing.assert_array_equal(action, plain(np.ones((4, 3))))
    assert carry.shape == (4, 0)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"algo": "sac"}, "memory: sac cannot train a policy with memory. Use --algo ppo"),
        ({"algo": "td3"}, "memory: td3 cannot"),
        ({"algo": "ppo", "batch_size": 100}, "whole sequences of 32 steps"),
        ({"algo": "ppo", "policy_network": "mine.py:make"}, "for the built-in policy network"),
    ],
)
def test_what_cannot_have_memory_is_refused(given, message):
    with pytest.raises(headrace.BadInput, match=message):
        loader.resolve({"env": "hopper", "memory": "gru", **given})


def test_a_presets_batch_is_cut_to_whole_sequences():
    given = {"env": "playground:Go1Getup", "algo": "ppo", "memory": "lstm"}
    assert loader.resolve(given).batch_size == 85 * 24
