"""Pictures of a motion, from MuJoCo's renderer."""

import importlib
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from headrace.tools.render import camera, scenery
from headrace.tools.render.motion import Motion

_MOST_GEOMS = 10_000
_GRAIN_PIXELS = 2.0


def _set_stage(model: Any, shot: camera.Shot, width: int, height: int) -> None:
    model.vis.global_.offwidth, model.vis.global_.offheight = width, height
    # Clipping planes and shadows are sized by the extent, and a tight shadow map may be small.
    model.stat.extent = shot.distance
    model.vis.map.znear, model.vis.map.zfar, model.vis.map.shadowclip = 0.02, 30, 1
    model.vis.quality.shadowsize = 1024
    model.vis.quality.offsamples = 0  # smooth edges take software OpenGL twice as long
    model.vis.quality.numslices, model.vis.quality.numstacks = 16, 8
    model.vis.headlight.ambient = np.maximum(model.vis.headlight.ambient, 0.3)
    scenery.coarsen_meshes(model, _GRAIN_PIXELS * 2 * shot.radius / height)
    scenery.soften_floors(model)
    if shot.follows:
        scenery.extend_floors(model)


def pictures(
    motion: Motion, period: float, stride: int, width: int, opengl: str
) -> Iterator[NDArray[np.uint8]]:
    """[height, width, 3] for every `stride`th pose."""
    model, shot, height = motion.model, camera.plan(motion, period), width * 3 // 4
    _set_stage(model, shot, width, height)
    view, options, scene = (
        mujoco.MjvCamera(),
        mujoco.MjvOption(),
        mujoco.MjvScene(model, _MOST_GEOMS),
    )
    view.distance, view.elevation = shot.distance, shot.elevation
    view.azimuth = model.vis.global_.azimuth
    scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False  # it would draw everything twice
    frame = mujoco.MjrRect(0, 0, width, height)
    with ExitStack() as stack:
        # Not `mujoco.Renderer`, whose OpenGL was fixed when MuJoCo was first imported.
        surface = importlib.import_module(f"mujoco.{opengl}").GLContext(width, height)
        stack.callback(surface.free)
        surface.make_current()
        context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        stack.callback(context.free)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
        for data, target in zip(motion.posed(stride), shot.targets[::stride], strict=True):
            view.lookat[:] = target
            if shot.follows:
                fixed = model.light_bodyid == 0
                data.light_xpos[fixed, :2] = model.light_pos[fixed, :2] + target[:2]
            mujoco.mjv_updateScene(
                model, data, options, None, view, mujoco.mjtCatBit.mjCAT_ALL, scene
            )
            mujoco.mjr_render(frame, scene, context)
            pixels = np.empty((height, width, 3), np.uint8)
            mujoco.mjr_readPixels(pixels, None, frame, context)
            yield pixels[::-1]
