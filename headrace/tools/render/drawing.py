"""Draws a motion with MuJoCo's renderer."""

import importlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import mujoco
import numpy as np

from headrace.tools.render import camera, scenery
from headrace.tools.render.motion import Motion
from headrace.tools.render.video import Picture

_MOST_GEOMS = 10_000
_MESH_GRAIN_PIXELS = 2.0  # a mesh loses its details that are smaller than this


def _prepare_model(model: mujoco.MjModel, shot: camera.Shot, width: int, height: int) -> None:
    """Sets the model's visual options for this shot, and for quick drawing in software."""
    model.vis.global_.offwidth = width
    model.vis.global_.offheight = height
    # Clipping planes and shadows are sized by the extent, and a tight shadow map may be small.
    model.stat.extent = shot.distance
    model.vis.map.znear = 0.02
    model.vis.map.zfar = 30
    model.vis.map.shadowclip = 1
    model.vis.quality.shadowsize = 1024
    model.vis.quality.offsamples = 0  # smooth edges take software OpenGL twice as long
    model.vis.quality.numslices = 16
    model.vis.quality.numstacks = 8
    model.vis.headlight.ambient = np.maximum(model.vis.headlight.ambient, 0.3)
    scenery.coarsen_meshes(model, _MESH_GRAIN_PIXELS * 2 * shot.radius / height)
    scenery.soften_floors(model)
    if shot.follows:
        scenery.extend_floors(model)


@contextmanager
def _offscreen_context(
    model: mujoco.MjModel, width: int, height: int, opengl: str
) -> Iterator[mujoco.MjrContext]:
    """This avoids `mujoco.Renderer`, whose OpenGL was fixed when MuJoCo was first imported."""
    with ExitStack() as stack:
        surface = importlib.import_module(f"mujoco.{opengl}").GLContext(width, height)
        stack.callback(surface.free)
        surface.make_current()
        context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        stack.callback(context.free)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
        yield context


def pictures(
    motion: Motion, period: float, stride: int, width: int, opengl: str
) -> Iterator[Picture]:
    """Draws every `stride`th pose. `opengl` is a name that `opengl.require` gave."""
    model = motion.model
    height = width * 3 // 4
    shot = camera.plan_shot(motion, period)
    _prepare_model(model, shot, width, height)

    view = mujoco.MjvCamera()
    view.distance = shot.distance
    view.elevation = shot.elevation
    view.azimuth = model.vis.global_.azimuth
    options = mujoco.MjvOption()
    scene = mujoco.MjvScene(model, _MOST_GEOMS)
    scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False  # it would draw everything twice
    viewport = mujoco.MjrRect(0, 0, width, height)
    world_lights = model.light_bodyid == 0

    with _offscreen_context(model, width, height, opengl) as context:
        for data, target in zip(motion.posed(stride), shot.targets[::stride], strict=True):
            view.lookat[:] = target
            if shot.follows:
                data.light_xpos[world_lights, :2] = model.light_pos[world_lights, :2] + target[:2]
            mujoco.mjv_updateScene(
                model, data, options, None, view, mujoco.mjtCatBit.mjCAT_ALL, scene
            )
            mujoco.mjr_render(viewport, scene, context)
            pixels = np.empty((height, width, 3), np.uint8)
            mujoco.mjr_readPixels(pixels, None, viewport, context)
            yield pixels[::-1]  # OpenGL's first row is the lowest
