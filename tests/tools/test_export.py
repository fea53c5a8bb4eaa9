"""`headrace export`: the ONNX model acts as the saved policy does."""

import json
import os
import sys
from dataclasses import replace

import gymnasium
import numpy as np
import onnxruntime
import pytest

import headrace
from headrace.agents import make_agent
from headrace.cli.main import main
from headrace.config.settings import Settings
from headrace.core.errors import RunFailed
from headrace.core.messages import Checkpoint
from headrace.envs.tasks.gymnasium_task import GymnasiumTask
from headrace.tools import export
from tests import gym_toys, running, saved, toys
from tests.saved import FIXTURES


@pytest.fixture
def exported(tmp_path, monkeypatch):
    """Exports a run folder, and gives a session of the model."""
    monkeypatch.setattr(os, "environ", os.environ.copy())

    def run(folder, *flags):
        assert main(["export", str(folder), "--out", str(tmp_path / "policy.onnx"), *flags]) == 0
        return onnxruntime.InferenceSession(tmp_path / "policy.onnx")

    return run


def act(session, obs):
    return session.run(["action"], {"obs": np.float32(obs)})[0]


def test_the_graph_normalises_clips_squashes_and_scales(tmp_path, exported):
    policy = saved.policy((1,), 1, obs_clip=2.0, action_low=(10.0,), action_high=(18.0,))
    values = {"obs_mean": [100], "obs_std": [4], "kernel_0": [[0.5]], "bias_0": [0]}
    policy.arrays.update({name: np.float32(x) for name, x in values.items()})
    session = exported(saved.run(tmp_path / "run", policy, env="gone.py:Env"))
    expected = 14 + 4 * np.tanh([[0], [0.5], [-1]])
    np.testing.assert_allclose(act(session, [[100], [104], [-500]]), expected, atol=1e-5)


def test_it_is_within_1e_5_of_the_policy_on_1000_real_observations(tmp_path, exported):
    policy = saved.policy((3,), 1, (64, 64), action_low=(-2.0,), action_high=(2.0,))
    run = saved.run(tmp_path / "run", policy, env="gymnasium:Pendulum-v1")
    loaded = headrace.load_policy(run)
    env = gymnasium.make("Pendulum-v1")
    seen = []
    for seed in range(5):
        seen.append(env.reset(seed=seed)[0])
        seen += [env.step(loaded(seen[-1]))[0] for _ in range(199)]
    assert np.std(loaded(seen)) > 0.1
    np.testing.assert_allclose(act(exported(run), seen), loaded(seen), rtol=0, atol=1e-5)


@pytest.mark.parametrize("shape", [(), (2, 3)])
def test_a_policy_and_its_export_act_in_the_shape_of_the_envs_box(tmp_path, exported, shape):
    low = 10 * np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    space = gymnasium.spaces.Box(low, np.array(low + 1))
    env = type("Legs", (gym_toys.Echo,), {"action_space": space})
    settings = Settings(policy_layers=(4,))
    spec = make_agent(settings, GymnasiumTask(env(), env, settings).spec).policy_spec
    policy = replace(saved.policy((3,), low.size, hidden=(4,)), spec=spec)
    run = saved.run(tmp_path / "run", policy, env="gone.py:Legs")
    loaded = headrace.load_policy(run)
    obs = np.random.default_rng(0).normal(size=(5, 3))
    assert loaded(obs[0]) in space
    np.testing.assert_allclose(act(exported(run), obs), loaded(obs), atol=1e-5, strict=True)


@pytest.mark.parametrize("shape", [(), (5,), (2, 3, 4)])
def test_it_takes_any_observation_shape_and_batch_size(tmp_path, exported, shape):
    policy = saved.policy(shape, 2, (8,), activation="tanh", obs_key="joints", control_period=0.02)
    session = exported(saved.run(tmp_path / "run", policy, env="gone.py:Env", env_args={"a": 1}))
    for batch in (1, 7):
        obs = np.random.default_rng(0).normal(size=(batch, *shape))
        np.testing.assert_allclose(act(session, obs), policy({"joints": obs}), atol=1e-5)
    stored = session.get_modelmeta().custom_metadata_map
    metadata = {name: json.loads(value) for name, value in stored.items()}
    assert (metadata["obs_key"], metadata["obs_shape"]) == ("joints", list(shape))
    assert (metadata["control_period"], metadata["env_args"]) == (0.02, {"a": 1})


def test_a_discrete_action_is_the_envs_own_integer(tmp_path, exported):
    policy = saved.policy((3,), 3, squash="argmax", action_low=(5,), action_high=(7,))
    policy.arrays.update(kernel_0=np.eye(3, dtype="f"), bias_0=np.zeros(3, "f"))
    session = exported(saved.run(tmp_path / "run", policy, env="gone.py:Env"))
    actions = act(session, [[0, 0, 1], [3, 2, 1], [0, 1, 0]])
    assert (actions.tolist(), actions.dtype) == ([7, 5, 6], np.int64)


@pytest.mark.parametrize("run", [FIXTURES / "format-1", FIXTURES / "format-2"])
def test_stored_runs_export_the_checkpoint_asked_for(exported, capsys, run):
    obs = np.random.default_rng(0).normal(size=(9, 4)) / 10
    actions = act(exported(run, "--checkpoint", "5632"), obs)
    np.testing.assert_allclose(actions, headrace.load_policy(run, 5632)(obs), atol=1e-5)
    assert abs(actions - headrace.load_policy(run)(obs)).max() > 1e-4
    assert "differs from JAX by up to" in capsys.readouterr().out


@pytest.mark.slow
def test_a_policy_trained_on_dict_observations_takes_only_its_part(tmp_path, exported):
    """The stored runs are SAC's and PPO's, and DDPG has TD3's policy."""
    task = {"env": toys.named("Asymmetric"), "algo": "td3", "steps": 1000, "target_entropy": None}
    result = headrace.train(**running.TOY | task, in_process=True, out=tmp_path / "run")
    obs = np.linspace(98, 102, 30).reshape(10, 3)
    actions = act(exported(tmp_path / "run"), obs)
    np.testing.assert_allclose(actions, result.policy({"state": obs}), atol=1e-5)


def test_the_check_refuses_a_graph_that_acts_otherwise():
    policy = saved.policy((3,), 2, (8,))
    other = replace(policy, spec=replace(policy.spec, activation="tanh"))
    with pytest.raises(RunFailed, match="differs from JAX"):
        export.check(export.to_onnx(Checkpoint(other, 0, 0), Settings()), policy)


def test_without_onnxruntime_it_says_that_it_is_unchecked(exported, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    exported(FIXTURES / "format-2")
    assert "unchecked" in capsys.readouterr().out


def test_it_names_an_input_that_never_varied(tmp_path, exported, capsys):
    policy = replace(saved.policy((2, 2), 1), constant_inputs=(2,))
    policy.arrays["obs_mean"][2] = 9.5
    session = exported(saved.run(tmp_path / "run", policy, env="gone.py:Env"))
    assert "never varied in training: state[1, 0] = 9.5." in capsys.readouterr().out
    stored = session.get_modelmeta().custom_metadata_map["constant_inputs"]
    assert json.loads(stored) == {"state[1, 0]": 9.5}


def test_it_warns_of_a_constant_input_that_was_saved_with_no_floor():
    policy = saved.policy((3,), 1)
    policy.arrays["obs_std"][1:] = 1e-4, 2e-4
    named, warning = export.notes(policy)
    assert named.endswith(": state[1] = 0.")
    assert "can swamp" in warning
