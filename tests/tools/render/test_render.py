"""`headrace render`, on envs whose pictures are known."""

import base64
import json
import os
import re
import sys
import zlib

import imageio.v2 as imageio
import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from PIL import Image, ImageSequence

from headrace.cli.main import main
from headrace.config.settings import Settings
from headrace.envs.api import EngineKind
from headrace.envs.engines import selection
from headrace.envs.engines.engine import Engine
from headrace.envs.loading import load_task
from headrace.envs.tasks.gymnasium_task import GymnasiumTask
from headrace.envs.tasks.jax_task import JaxTask
from headrace.tools.render import camera, motion, opengl, scenery
from headrace.tools.render.gymnasium_episode import GymnasiumEpisode
from tests import gym_toys, saved, scenes, toys
from tests.actors.scripted import step_counter

DISCRETE = {"squash": "argmax", "action_low": (5,), "action_high": (7,)}


@pytest.fixture
def render(tmp_path, monkeypatch, capsys):
    """Renders a still policy in an env, and gives the file and what was printed."""
    monkeypatch.setattr(os, "environ", os.environ.copy())
    os.environ.pop("DISPLAY", None)

    def run(file, *flags, policy=None, status=0, **settings):
        policy = policy or saved.policy((1,), 1, scale=0)
        folder = saved.run(tmp_path / "run", policy, **{"env": scenes.named("Ball")} | settings)
        assert main(["render", str(folder), "--out", str(tmp_path / file), *flags]) == status
        assert (tmp_path / file).exists() == (status == 0)
        return tmp_path / file, "".join(capsys.readouterr())

    return run


@pytest.fixture
def with_opengl(render):
    if not opengl.choose():
        pytest.skip("it needs EGL or OSMesa")


@pytest.fixture
def without_opengl(render):
    os.environ.update(MUJOCO_GL="", PYOPENGL_PLATFORM="none")  # so that neither can load
    opengl.can_start.cache_clear()
    yield
    opengl.can_start.cache_clear()


def viewer_system(file):
    packed = re.search(r'var system = "(.*)"', file.read_text())[1]
    return json.loads(zlib.decompress(base64.b64decode(packed)))


def gif_frames(file):
    with Image.open(file) as image:
        frames = ImageSequence.Iterator(image)
        return [(np.array(frame.convert("RGB"), int), frame.info["duration"]) for frame in frames]


def test_the_viewer_gets_the_runs_repeat_length_and_randomisation(render):
    settings = {"action_repeat": 2, "episode_length": 6, "randomize": scenes.named("bigger")}
    file, said = render("a.html", **settings)
    shown = viewer_system(file)
    assert [state["pos"] for state in shown["states"]["x"]] == [[[x, 0, 0.5]] for x in (0, 2, 4, 6)]
    assert shown["opt"]["timestep"] == 0.02
    assert list(shown["geoms"]) == ["world", "a_b__i__1"]
    radius = shown["geoms"]["a_b__i__1"][0]["size"][0]
    assert 0.3 < radius < 0.4
    assert f"3 steps, 0.1 s, return {6 * radius:.1f}" in said


def test_the_viewer_gets_what_moves_or_varies_though_no_step_reads_it(render):
    settings = {"env": scenes.named("Chased"), "randomize": scenes.named("bigger")}
    shown = viewer_system(render("a.html", episode_length=3, engine="xla", **settings)[0])
    ball, marker = np.array([state["pos"] for state in shown["states"]["x"]]).swapaxes(0, 1)
    assert marker.tolist() == [[0, y, 0] for y in range(4)]
    assert ball[:, 0].tolist() == [0, 0.1, 0.2, 0.3]
    assert shown["geoms"]["marker_2"][0]["name"] == "Sphere"
    assert shown["geoms"]["a_b__i__1"][0]["size"][0] > 0.3


def test_a_still_camera_keeps_a_marker_in_view():
    poses = [{"mocap_pos": np.array([[0, y, 0]])} for y in (0, 6)]
    shot = camera.plan_shot(motion.Motion(scenes.Chased().mj_model, poses, 0), 0.01)
    assert shot.radius > 3


def test_the_camera_follows_past_the_floors_edge_in_real_time(render, with_opengl):
    file, _ = render("a.mp4", "--steps", "40", "--width", "64")
    with imageio.get_reader(file) as video:
        rate = video.get_meta_data()["fps"]
        pictures = [np.array(x, int) for x in video]
    assert (rate, len(pictures), pictures[0].shape) == (25, 11, (48, 64, 3))  # every fourth step
    for picture in pictures:
        red, _, blue = picture[24, 32]
        floor_red, _, floor_blue = picture[46, 2]
        assert red > blue + 60
        assert floor_blue > floor_red + 60


def test_a_gymnasium_env_draws_itself_and_a_gif_keeps_its_time(render):
    policy = saved.policy((1,), 3, **DISCRETE)
    file, _ = render("a.gif", policy=policy, env=scenes.named("Lamp"), episode_length=5)
    pictures, delays = zip(*gif_frames(file), strict=True)
    assert [picture[0, 0, 0] for picture in pictures] == [0, 10, 20, 30, 40, 50]
    assert (pictures[0].shape, delays) == ((240, 480, 3), (70, 60, 70, 70, 60, 70))


class PaidBall(scenes.Ball):
    """Earns its action."""

    def step(self, state, action):
        return super().step(state, action).replace(reward=action[0])


class FragileBall(scenes.Ball):
    """Earns 1 a step, but most of its episodes give NaN at once."""

    def reset(self, key):
        return super().reset(key).replace(obs=jax.random.uniform(key, (1,)))

    def step(self, state, action):
        reward = jnp.where(state.obs[0] < 0.7, jnp.nan, 1.0)
        return super().step(state, action).replace(reward=reward)


def test_the_episode_shown_is_not_a_bad_one_and_those_are_counted(render):
    _, said = render("a.html", env=f"{__file__}:FragileBall", episode_length=3, engine="xla")
    assert "3 steps, 0.0 s, return 3.0." in said
    assert int(re.search(r"Of the 15 played, (\d+) gave NaN", said)[1]) > 7


class DrawnEcho(gym_toys.Echo):
    """An `Echo` that can be drawn."""

    metadata = scenes.Lamp.metadata

    def render(self):
        return np.zeros((2, 2, 3))


def test_a_motion_is_played_with_the_policys_carry():
    task = JaxTask(PaidBall(), 10)
    model = motion.model_of(task, "")
    rng = np.random.default_rng(0)
    played = motion.play(task, model, Engine(EngineKind.XLA), step_counter((1,)), rng, 3)
    assert played.score == pytest.approx(np.tanh([0.1, 0.2, 0.3]).sum())


def test_a_gymnasium_episode_is_played_with_the_policys_carry(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    episode = GymnasiumEpisode(GymnasiumTask(DrawnEcho(), DrawnEcho, Settings()))
    list(episode.pictures(step_counter((3,)), np.random.default_rng(0), 3, stride=1, width=2))
    actions = 14 + 4 * np.tanh([0.1, 0.2, 0.3])
    assert episode.score == pytest.approx((actions - 16).sum(), abs=1e-5)


def test_a_coarser_mesh_has_far_fewer_faces_and_about_the_same_area():
    ball = '<mesh name="m" builtin="sphere" params="4"/>'
    model = mujoco.MjModel.from_xml_string(f"<mujoco><asset>{ball}</asset></mujoco>")
    before = model.mesh_facenum[0]
    scenery.coarsen_meshes(model, 0.25)
    a, b, c = model.mesh_vert[model.mesh_face[: model.mesh_facenum[0]].T]
    assert len(a) < before / 5
    area = np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2
    assert area == pytest.approx(4 * np.pi, 0.05)


@pytest.mark.parametrize(
    ("file", "env", "message"),
    [
        ("a.avi", scenes.named("Ball"), "must end in .mp4 or .gif or .html"),
        ("a.html", toys.named("Homing"), "has nothing to draw"),
        ("a.html", toys.named("Counting"), "maps (1,) observations to 1 actions, and"),
        ("a.html", scenes.named("Lamp"), "cannot show a Gymnasium env"),
        ("a.gif", scenes.named("Naming"), "draws no pictures"),
    ],
)
def test_what_cannot_be_shown_is_refused(render, file, env, message):
    policy = saved.policy((1,), 3, **DISCRETE) if env.endswith(("Lamp", "Naming")) else None
    assert message in render(file, policy=policy, env=env, status=2)[1]


def test_a_missing_encoder_is_named_with_its_install_command(render, monkeypatch):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    assert "pip install '.[video]'" in render("a.mp4", status=2)[1]


def test_missing_opengl_is_named_with_its_install_command(render, without_opengl):
    said = render("a.gif", env="ant", status=2)[1]
    assert "apt-get install libegl1" in said
    assert "apt-get install libosmesa6" in said


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["positional", "spring", "generalized", "mjx"])
def test_training_kernels_hold_the_pose_on_every_backend(backend):
    task = load_task(Settings(env="inverted_pendulum", backend=backend))
    model = motion.model_of(task, "")
    policy = saved.policy((4,), 1, scale=0)
    policy.arrays["bias_0"][:] = 0.1
    played = motion.play(
        task, model, selection.choose(task, "lanes"), policy, np.random.default_rng(0), 99
    )
    cart, pole = np.array([pose["qpos"] for pose in played.poses]).T
    # A pushed cart goes forward, and its pole tips back until the episode ends at 0.2 rad.
    assert cart[-1] > cart[0] + 0.02
    assert pole[-1] < -0.2 < pole[-2]


@pytest.mark.slow
def test_xla_plays_the_same_episode_as_lanes():
    task = load_task(Settings(env=scenes.named("Ball"), randomize=scenes.named("bigger")))
    model = motion.model_of(task, "")
    policy = saved.policy((1,), 1)
    on_lanes, on_xla = (
        motion.play(task, model, selection.choose(task, name), policy, np.random.default_rng(0), 3)
        for name in ("lanes", "xla")
    )
    assert [pose["qpos"][0] for pose in on_xla.poses] == [0, 1, 2, 3]
    assert on_xla.score == pytest.approx(on_lanes.score)
