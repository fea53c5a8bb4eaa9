"""From a robot's file to a policy that walks in C MuJoCo, with no JAX and no Headrace."""

import json
import re
import runpy
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from PIL import Image

from tests.paths import EXAMPLES
from tests.running import HEADRACE

pytestmark = pytest.mark.slow

WITHOUT_JAX = (
    "import runpy, sys; sys.modules.update(jax=None, headrace=None); "
    "runpy.run_path(sys.argv.pop(1), run_name='__main__')"
)


def run(*arguments):
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It holds pup.xml, and a short run on it."""
    folder = tmp_path_factory.mktemp("pup")
    shutil.copy(EXAMPLES / "robots" / "pup.xml", folder)
    sizes = ("--steps=2M", "--penalty-ramp=1M", "--in-process")
    run(*HEADRACE, "train", f"--env=walk:{folder / 'pup.xml'}", f"--out={folder / 'run'}", *sizes)
    return folder


def test_it_follows_its_commands_in_c_mujoco(folder):
    text = run(*HEADRACE, "eval", folder / "run", "--sim=mujoco", "--episodes=4", "--json")
    result = json.loads(text)
    assert result["engine"] == "mujoco"
    assert result["stats"]["terminated"] == 0
    assert result["stats"]["mean/velocity_error"] < 0.2  # standing still misses by 0.32


def test_the_export_alone_drives_the_robot(folder):
    model = (folder / "pup.xml").rename(folder / "moved.xml")  # an export does not read it
    try:
        run(*HEADRACE, "export", folder / "run", f"--out={folder / 'pup.onnx'}")
        script = EXAMPLES / "walk_in_mujoco.py"
        said = run(sys.executable, "-c", WITHOUT_JAX, script, folder / "pup.onnx", model)
    finally:
        model.rename(folder / "pup.xml")
    reached = [float(number) for number in re.findall(r"-?\d+\.\d+", said)]
    assert 0.15 < reached[0] < 0.6  # for a command of 0.3
    np.testing.assert_allclose(reached[1:], 0, atol=0.15)
    about = {
        each.key: json.loads(each.value) for each in onnx.load(folder / "pup.onnx").metadata_props
    }
    assert about["joints"][:2] == ["front_left_roll", "front_left_pitch"]
    assert (about["stiffness"][0], about["control_period"]) == (5, 0.02)


def test_the_examples_controller_acts_as_the_policy_does_in_the_task(folder):
    flags = "--sim=mujoco", "--episodes=1", "--env-args=noise=0", f"--record={folder / 'steps.npz'}"
    run(*HEADRACE, "eval", folder / "run", *flags)
    run(*HEADRACE, "export", folder / "run", f"--out={folder / 'pup.onnx'}")
    controller = runpy.run_path(str(EXAMPLES / "walk_in_mujoco.py"))["Controller"](
        folder / "pup.onnx"
    )
    about = controller.about
    steps = np.load(folder / "steps.npz")
    observations = steps["obs/state"][0, :300]  # past a change of the command
    first_phase = np.arctan2(*observations[0, 9:11]) / (2 * np.pi)
    controller._seconds = first_phase * about["gait_period"]
    for obs, action in zip(observations, steps["action"][0], strict=False):
        gyro, down, command, _, angles, speeds, last = np.split(obs, [3, 6, 9, 11, 23, 35])
        np.testing.assert_allclose(controller._action, last, atol=1e-3)
        positions = angles + about["default_pose"]
        sensed = {"gyro": gyro, "down": down, "positions": positions, "velocities": speeds}
        expected = about["default_pose"] + about["action_scale"] * action
        np.testing.assert_allclose(controller.targets(command, sensed), expected, atol=1e-3)


def test_it_is_rendered_in_c_mujoco(folder):
    flags = ("--sim=mujoco", "--steps=10", "--width=96", f"--out={folder / 'pup.gif'}")
    assert "10 steps" in run(*HEADRACE, "render", folder / "run", *flags)


def test_check_says_what_it_found_and_marks_the_feet(folder):
    picture = folder / "pose.png"
    said = run(*HEADRACE, "check", f"--env=walk:{folder / 'pup.xml'}", f"--draw={picture}")
    assert re.search(r"^feet +front_left_shin, ", said, re.MULTILINE)
    assert "It will train." in said
    red, green, _ = np.asarray(Image.open(picture), float).transpose(2, 0, 1)
    assert (red > 4 * green + 50).any()
    assert (green > 4 * red + 50).any()
