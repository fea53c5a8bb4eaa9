"""The walking task: its two simulators, its mirror, its ground, and a user's subclass."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

from headrace import BadInput
from headrace.config import loader
from headrace.envs import sources
from headrace.envs.loading import load_task
from headrace.envs.tasks import walk
from headrace.launch.prepare.inspecting import inspection
from headrace.launch.runtime.ray import code_upload
from headrace.walking import Walk
from tests.envs.walking.robots import HEXAPOD, PUP, biped_urdf, edited

PLAIN = {"noise": 0, "randomize": 0, "pushes": 0}
KEY = jax.random.PRNGKey(0)


class Crouching(Walk):
    weights = {"low": 2.0, "tilt": 0.0}  # noqa: RUF012

    def reward_terms(self, step):
        return super().reward_terms(step) | {"low": -step.height}


def play(env, state, actions):
    """The state after each action."""

    def step(before, action):
        after = env.step(before, action)
        return after, after

    return jax.jit(lambda first: jax.lax.scan(step, first, jnp.float32(actions))[1])(state)


def swaying(env, steps):
    phases = np.random.default_rng(0).uniform(0, 6, env.action_size)
    return 0.25 * np.sin(np.arange(steps)[:, None] / 3 + phases)


def in_mujoco(path, **keywords):
    env = Walk(path, **PLAIN | keywords)
    walk.move_to_mujoco(env)
    return env


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "terrain"),
    [(PUP, "flat"), pytest.param(HEXAPOD, "rough", marks=pytest.mark.exhaustive)],
)
def test_the_skeleton_moves_as_the_whole_model_does_in_c_mujoco(path, terrain):
    envs = [Walk(path, **PLAIN, terrain=terrain), in_mujoco(path, terrain=terrain)]
    start = jax.jit(envs[0].reset)(KEY)
    simple, whole = (play(env, start, swaying(env, 15)).pipeline_state.qpos for env in envs)
    assert np.ptp(whole[:, 7:], axis=0).min() > 0.05
    np.testing.assert_allclose(simple[:, :3], whole[:, :3], atol=0.015)
    np.testing.assert_allclose(simple[:, 7:], whole[:, 7:], atol=0.08)


@pytest.mark.slow
def test_a_mirrored_start_and_actions_give_the_mirrored_episode(tmp_path):
    env = in_mujoco(biped_urdf(tmp_path))
    start = jax.jit(env.reset)(KEY)
    stance = jnp.float32(walk.robot_of(env).stance.qpos)
    start = start.replace(pipeline_state=start.pipeline_state._replace(qpos=stance))
    other_side = {
        "command": start.info["command"] * jnp.array([1, -1, -1]),
        "phase": (start.info["phase"] + 0.5) % 1,
    }
    actions = swaying(env, 8)
    played = play(env, start, actions)
    mirrored_obs, mirrored_actions = env.mirror(played.obs, actions)
    mirrored = play(env, start.replace(info=start.info | other_side), mirrored_actions)
    for key, expected in mirrored_obs.items():
        np.testing.assert_allclose(mirrored.obs[key], expected, atol=0.02)
    np.testing.assert_allclose(mirrored.reward[1:], played.reward[1:], atol=1e-3)


def test_the_rough_ground_of_training_is_that_of_c_mujoco():
    env = Walk(PUP, terrain="rough")
    model = env.mj_model
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    points = np.random.default_rng(0).uniform(1, 5, (20, 3))
    depths = [mujoco.mj_ray(model, data, each, [0, 0, -1], None, 1, -1, None) for each in points]
    heights, _ = env._terrain.under(jnp.float32(points))
    assert np.ptp(heights) > 0.005
    np.testing.assert_allclose(heights, points[:, 2] - depths, atol=2e-4)


@pytest.mark.slow
def test_a_subclass_adds_a_term_and_keywords_go_over_its_weights():
    env = Crouching(PUP, weights={"alive": 3})
    walk.move_to_mujoco(env)
    metrics = play(env, jax.jit(env.reset)(KEY), np.zeros((1, 12))).metrics
    assert metrics["reward/low"][0] == pytest.approx(-2 * 0.12, abs=0.02)
    assert (metrics["reward/tilt"][0], metrics["reward/alive"][0]) == (0, 3)


def test_a_weight_for_no_term_is_refused():
    with pytest.raises(BadInput, match="Did you mean 'slip'"):
        jax.eval_shape(Walk(PUP, weights={"slipp": 1}).reset, KEY)


def located(env):
    return sources.locate(loader.resolve({"env": env}))


@pytest.mark.parametrize("env", [f"walk:{PUP}", f"walk:{__file__}:Crouching"])
def test_it_gets_ppo_with_the_ramp_and_symmetry(env):
    settings = located(env)
    assert (settings.algo, settings.symmetry) == ("ppo", True)
    assert settings.penalty_ramp > 0


def test_a_function_in_a_module_called_walk_is_still_the_users_own():
    settings = located("walk:make")
    assert (settings.algo, settings.backend) == ("sac", None)


@pytest.mark.parametrize(
    ("env", "message"), [("walk:gone.xml", "no file gone.xml"), ("walk:robot.stl", "ends in .xml")]
)
def test_a_name_that_cannot_work_is_refused_before_anything_loads(env, message):
    with pytest.raises(BadInput, match=message):
        located(env)


def test_a_model_that_has_moved_keeps_the_runs_keywords():
    stored = {"env": "walk:/old/robot.xml", "env_args": {"top_speed": 1}}
    changes = loader.over(stored, {"env": "walk:new/robot.xml", "env_args": {"noise": 0}})
    assert changes["env_args"] == {"top_speed": 1, "noise": 0}


def test_a_node_that_shares_no_disk_gets_the_model(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = edited(tmp_path)
    settings = located("walk:robot.xml")
    bundle = code_upload.pack(settings)
    path.unlink()
    assert sources.load(bundle.unpack(settings, tmp_path_factory.mktemp("node"))).action_size == 12


@pytest.mark.parametrize(("prefix", "is_warned"), [("walk:", False), ("", True)])
def test_a_subclass_named_without_the_prefix_is_told_that_it_has_no_preset(prefix, is_warned):
    given = {"env": f"{prefix}{__file__}:Crouching", "env_args": {"model": str(PUP)}}
    settings = sources.locate(loader.resolve(given))
    warnings = inspection.describe(load_task(settings), settings).warnings
    assert any("has no preset" in warning for warning in warnings) == is_warned
