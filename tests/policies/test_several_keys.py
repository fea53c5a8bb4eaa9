"""A policy that reads several keys acts alike wherever it runs."""

import os
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest

import headrace
from headrace.actors.lane_collector import collector_on_lanes
from headrace.actors.xla_collector import XlaCollector
from headrace.cli.main import main
from headrace.core.errors import BadInput
from headrace.envs.engines.lane_envs import LaneEnvs
from headrace.launch.prepare.same_spaces import require_same_spaces
from headrace.policies.exploring import deterministic
from headrace.policies.spaces import EnvSpec
from tests import running, saved, toys
from tests.actors.on_lanes import Calm, built


def reading(shapes):
    """A policy that reads these keys, and one with the same weights that reads a flat array."""
    flat = saved.policy((sum(int(np.prod(shape)) for shape in shapes.values()),), 3, (8,))
    spec = replace(flat.spec, obs_key=",".join(shapes), obs_parts=tuple(shapes.items()))
    return replace(flat, spec=spec), flat


@pytest.mark.parametrize("engine", ["lanes", "xla"])
def test_a_collector_gives_the_policy_its_keys_in_the_policys_order(engine):
    task, build = built(Calm, 100)
    policy, flat = reading({"twice": (3,), "state": (2, 9)})
    behaviour = deterministic(policy.spec)
    if engine == "lanes":
        collector = collector_on_lanes(LaneEnvs(build, task.spec, 2), behaviour)
    else:
        collector = XlaCollector(task, 2, behaviour)
    collector.restart(np.random.default_rng(0))
    chunk = collector.collect(policy.arrays, 5)
    joined = np.concatenate([chunk.obs["twice"], chunk.obs["state"].reshape(5, 2, 18)], axis=2)
    np.testing.assert_allclose(chunk.action, flat(joined), atol=1e-5)


@pytest.mark.parametrize("batch", [(), (4,), (2, 3)])
def test_a_loaded_policy_takes_the_nested_observation_or_its_concatenation(tmp_path, batch):
    policy, flat = reading({"goal": (), "arm/0": (2, 2), "arm/1": (1,)})
    loaded = headrace.load_policy(saved.run(tmp_path / "run", policy, env="gone.py:Env"))
    assert loaded.spec == policy.spec
    joined = np.random.default_rng(0).normal(size=(*batch, 6))
    arm = [joined[..., 1:5].reshape(*batch, 2, 2), joined[..., 5:]]
    nested = {"arm": arm, "goal": joined[..., 0], "unread": None}
    np.testing.assert_array_equal(loaded(nested), flat(joined))
    np.testing.assert_array_equal(loaded(joined), flat(joined))


def test_it_takes_a_tuple_of_which_only_a_part_is_traced():
    policy, flat = reading({"0": (1,), "1": (2,)})
    actions = jax.jit(lambda second: policy(([1.0], second)))(np.float32([2, 3]))
    np.testing.assert_allclose(actions, flat([1, 2, 3]), atol=1e-5)


@pytest.mark.parametrize(
    ("obs", "message"),
    [
        ({"a": [0]}, r"reads obs\['b'\]"),
        ({"a": [0], "b": [0]}, r"shape \(2,\), not \(1,\), as 'b'"),
        ({"a": [[0], [0]], "b": [0, 0]}, "different batch shapes"),
    ],
)
def test_an_observation_that_does_not_fit_is_refused(obs, message):
    policy, _ = reading({"a": (1,), "b": (2,)})
    with pytest.raises(ValueError, match=message):
        policy(obs)


def test_an_env_whose_keys_only_add_up_to_the_same_size_is_refused():
    policy, _ = reading({"a": (1,), "b": (2,)})
    env = EnvSpec({"a": (2,), "b": (1,)}, False, 3, None, None)
    with pytest.raises(BadInput, match=r"a \(1,\), b \(2,\) .* has observations a \(2,\)"):
        require_same_spaces(policy.spec, env, "other")


class Matching(toys.Toy):
    """Pays for acting as `goal - arm/place`. It has no `state`, and its tilt is always 0."""

    def reset(self, key):
        goal, place = jax.random.uniform(key, (2, 1), minval=-0.4, maxval=0.4)
        return self.begin({"arm": {"place": place, "tilt": jnp.zeros(1)}, "goal": goal})

    def step(self, state, action):
        wanted = state.obs["goal"] - state.obs["arm"]["place"]
        return state.replace(reward=-abs(action - wanted)[0], done=1.0)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    running.train(out, env=f"{__file__}:Matching", steps=8000)
    return out


def observations(tilt=0.0):
    goal, place = np.random.default_rng(0).uniform(-0.4, 0.4, (2, 100, 1)).astype(np.float32)
    return {"arm": {"place": place, "tilt": np.full_like(place, tilt)}, "goal": goal}


@pytest.mark.slow
def test_with_no_state_a_run_learns_from_every_key(trained):
    obs = observations()
    errors = headrace.load_policy(trained)(obs) - (obs["goal"] - obs["arm"]["place"])
    assert abs(errors).mean() < 0.07  # a policy that saw one of the two would be off by 0.2


@pytest.mark.slow
def test_an_offset_in_an_input_that_never_varied_barely_moves_the_actions(trained):
    policy = headrace.load_policy(trained)
    np.testing.assert_allclose(policy(observations(0.001)), policy(observations()), atol=0.003)


@pytest.mark.slow
def test_the_export_says_what_to_feed_it(trained, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    assert main(["export", str(trained), "--out", str(tmp_path / "policy.onnx")]) == 0
    printed = capsys.readouterr().out
    assert "concatenated: arm/place (1,), arm/tilt (1,), goal (1,)." in printed
    assert "never varied in training: arm/tilt[0] = 0." in printed
    obs = observations()
    joined = np.hstack([obs["arm"]["place"], obs["arm"]["tilt"], obs["goal"]])
    (actions,) = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(None, {"obs": joined})
    np.testing.assert_allclose(actions, headrace.load_policy(trained)(obs), atol=1e-5)
