"""The mirrors that Playground's robots are given, against their own observations."""

import jax
import mujoco
import numpy as np
import pytest

from headrace.config import loader
from headrace.envs import compat, sources
from headrace.envs.robots.bilateral import find_sides

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("task", ["Go1", "BerkeleyHumanoid", "G1"])
def test_mirrored_joints_move_the_feet_to_their_mirror_images(task):
    env = sources.load(loader.resolve({"env": f"playground:{task}JoystickFlatTerrain"}))
    model = env.mj_model
    home = np.asarray(env._init_q, float)
    sides = find_sides(model, home)
    offsets = np.random.default_rng(0).uniform(-0.3, 0.3, model.nu)

    def feet(offsets):
        data = mujoco.MjData(model)
        data.qpos = home + np.r_[np.zeros(7), offsets]
        mujoco.mj_kinematics(model, data)
        return data.site_xpos[env._feet_site_id]

    swapped = np.arange(len(env._feet_site_id)) ^ 1
    images = feet(offsets)[swapped] * [1, -1, 1]
    np.testing.assert_allclose(feet(sides.joints(offsets)), images, atol=2e-3)

    with compat.patched():
        shapes = jax.eval_shape(env.reset, jax.random.PRNGKey(0)).obs
    obs = {key: np.arange(shape.size, dtype="f") for key, shape in shapes.items()}
    twice, action = env.mirror(*env.mirror(obs, offsets))
    np.testing.assert_equal((twice, action), (obs, offsets))
