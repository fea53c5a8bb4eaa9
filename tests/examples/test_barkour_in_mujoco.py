"""examples/barkour_in_mujoco.py matches the built-in task, and needs no JAX."""

import runpy
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from headrace.config.settings import Settings
from headrace.core.messages import Checkpoint
from headrace.envs import sources
from headrace.lanes import cache
from headrace.lanes.program import Program
from headrace.tools import export
from tests import saved
from tests.paths import EXAMPLES

EXAMPLE = EXAMPLES / "barkour_in_mujoco.py"


@pytest.mark.slow
def test_its_observations_are_the_envs():
    """From one pose in the air, tilted and spinning, both take the same three actions."""
    env = sources.load(Settings(env="barkour_joystick"))
    robot = runpy.run_path(str(EXAMPLE))["Barkour"]()
    rng = np.random.default_rng(0)
    robot.data.qpos[2:7] = [1.0, 0.8, 0.2, -0.4, 0.4]
    robot.data.qvel[:] = rng.normal(size=18)
    actions = rng.uniform(-1, 1, (3, 12)).astype(np.float32)
    command = np.float32([0.5, -0.2, 0.3])

    def step(state, action):
        return env.step(state, action), None

    def play(qpos, qvel):
        state = env.reset(jax.random.PRNGKey(0))
        data = state.pipeline_state.replace(qpos=qpos, qvel=qvel)
        state = state.replace(pipeline_state=data, info=state.info | {"command": command})
        last, _ = jax.lax.scan(step, state, jnp.asarray(actions))
        return last.obs["state"]

    start = [np.float32(robot.data.qpos), np.float32(robot.data.qvel)]
    kernel = cache.build({"play": Program(play, *start)}).kernels["play"]  # XLA compiles slowly
    (expected,) = kernel([x[None] for x in start])
    for action in actions:
        robot.step(action, env.dt)
    np.testing.assert_allclose(robot.observe(command), expected[0], atol=1e-3)


def test_it_runs_where_jax_and_headrace_cannot_be_imported(tmp_path):
    standing = saved.policy((45,), 12, scale=0, control_period=0.02)
    model = export.to_onnx(Checkpoint(standing, 0, 0), Settings(env="barkour_joystick"))
    (tmp_path / "policy.onnx").write_bytes(model)
    code = (
        "import runpy, sys; sys.modules.update(jax=None, jaxlib=None, brax=None, headrace=None); "
        f"runpy.run_path({str(EXAMPLE)!r}, run_name='__main__')"
    )
    command = [sys.executable, "-c", code, tmp_path / "policy.onnx", "--seconds", "2"]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert lines[0] == "It stayed up for 2.0 s."
    assert [float(line.split()[-1]) for line in lines[1:]] == pytest.approx([0, 0, 0], abs=0.02)
