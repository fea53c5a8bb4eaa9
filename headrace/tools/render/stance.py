"""`headrace check --draw`: a picture of a walking task's standing pose, with its feet marked."""

import io
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.tools.render import opengl
from headrace.tools.render.video import Picture

if TYPE_CHECKING:
    from mujoco import MjModel

    from headrace.envs.walking.model.robot import Robot

_WIDTH = 480  # pixels, of each view
_AZIMUTHS = (90, 160)  # from the robot's right, and from ahead of it
_GAIT_COLOURS = ([1, 0.1, 0.1, 1], [0.1, 0.9, 0.1, 1])
_LEAST_MARK = 0.04  # of the leg's length


def draw_stance(settings: Settings) -> bytes:
    """A PNG file. The feet that swing together have one colour, and an arrow points ahead."""
    renderer = opengl.require()
    from headrace.envs import sources, task_files
    from headrace.envs.tasks import walk
    from headrace.tools.render import drawing, motion  # MuJoCo, now that OpenGL is set

    with task_files.loading(settings):
        walker = walk.inside(sources.load(settings))
    if walker is None:
        raise BadInput(
            "draw: only a walking task, such as walk:robot.xml, has a standing pose. For another "
            "env, train a few steps and use `headrace render`."
        )
    robot = walk.robot_of(walker)
    views: list[Picture] = []
    for azimuth in _AZIMUTHS:
        model = _marked_model(robot)
        model.vis.global_.azimuth = azimuth
        still = motion.Motion(model, [{"qpos": robot.stance.qpos}], score=0.0)
        views += drawing.pictures(still, 1.0, 1, _WIDTH, renderer)
    file = io.BytesIO()
    Image.fromarray(np.hstack(views)).save(file, "PNG")
    return file.getvalue()


def _marked_model(robot: "Robot") -> "MjModel":
    import mujoco

    spec = robot.scene.spec.copy()
    bodies = spec.bodies
    least = _LEAST_MARK * robot.leg_length
    for leg, sole, group in zip(robot.stance.legs, robot.soles, robot.gait_groups, strict=True):
        for centre, radius in zip(sole.centres, sole.radii, strict=True):
            size = [max(1.15 * radius, least)] * 3
            bodies[leg.foot].add_site(pos=centre, size=size, rgba=_GAIT_COLOURS[group], group=0)
    start = [*robot.stance.qpos[robot.scene.root_qpos :][:2], robot.scene.floor_height]
    tip = np.add(start, [robot.leg_length, 0, 0])
    for side in (-0.15, 0.15, 0):
        tail = tip - robot.leg_length * np.array([0.25 if side else 1, side, 0])
        spec.worldbody.add_site(
            type=mujoco.mjtGeom.mjGEOM_CAPSULE,
            fromto=[*tail, *tip],
            size=[least / 3] * 3,
            rgba=[1, 0.9, 0, 1],
            group=0,
        )
    return spec.compile()
