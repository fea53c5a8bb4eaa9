"""Puts a motion in Brax's interactive viewer. Brax's own writer takes only Brax's `System`."""

import json
import re
from typing import Any

import mujoco
import numpy as np
from brax.io import html
from numpy.typing import ArrayLike

from headrace.tools.render import camera, scenery
from headrace.tools.render.motion import Motion

_Json = dict[str, Any]  # an object in the viewer's own format

_SHAPES = {
    int(getattr(mujoco.mjtGeom, f"mjGEOM_{name.upper()}")): name
    for name in ("Plane", "Sphere", "Capsule", "Cylinder", "Box", "Mesh")
}
_UNPAINTED = (0.5, 0.5, 0.5, 1.0)
_BRAX_BROWN = (0.4, 0.33, 0.26, 1.0)
_MESH_GRAIN = 0.005  # of the robot's radius; the page holds a copy of a mesh for each use
_SHOWN_GROUPS = 3  # as in MuJoCo, where later groups are for collision shapes


def _rounded(array: ArrayLike) -> list[Any]:
    return np.asarray(array, float).round(5).tolist()


def _mesh(model: mujoco.MjModel, geom_id: int) -> _Json:
    mesh = model.mesh(model.geom_dataid[geom_id])
    corners = model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]]
    used, faces = np.unique(corners, return_inverse=True)
    vertices = model.mesh_vert[mesh.vertadr[0] + used]
    return {"vert": _rounded(vertices), "face": faces.reshape(-1, 3).tolist()}


def _colour(model: mujoco.MjModel, geom_id: int) -> ArrayLike:
    own = model.geom_rgba[geom_id]
    if tuple(own) != _UNPAINTED:
        return own
    material = model.geom_matid[geom_id]
    if material >= 0 and model.mat_rgba[material, :3].min() < 1:
        return model.mat_rgba[material]
    return _BRAX_BROWN


def _shape(model: mujoco.MjModel, geom_id: int) -> _Json:
    geom = model.geom(geom_id)
    kind = int(geom.type[0])
    name = _SHAPES.get(kind, "Box")  # for an ellipsoid, which the viewer lacks
    size = geom.size
    if kind == mujoco.mjtGeom.mjGEOM_PLANE:
        size = 2 * size  # the viewer takes a plane's whole sides
    elif kind == mujoco.mjtGeom.mjGEOM_HFIELD:  # the viewer lacks these too
        name = "Plane"
        size = np.zeros(3)
    shape = {
        "name": name,
        "link_idx": int(geom.bodyid[0]) - 1,
        "pos": _rounded(geom.pos),
        "rot": _rounded(geom.quat),
        "rgba": _rounded(_colour(model, geom_id)),
        "size": _rounded(size),
    }
    if kind == mujoco.mjtGeom.mjGEOM_MESH:
        shape |= _mesh(model, geom_id)
    return shape


def _site_shape(model: mujoco.MjModel, site_id: int) -> _Json:
    site = model.site(site_id)
    return {
        "name": _SHAPES.get(int(site.type[0]), "Box"),
        "link_idx": int(site.bodyid[0]) - 1,
        "pos": _rounded(site.pos),
        "rot": _rounded(site.quat),
        "rgba": _rounded(site.rgba),
        "size": _rounded(site.size),
    }


def _body_name(model: mujoco.MjModel, body_id: int) -> str:
    """A unique name that is safe in the viewer's HTML, and in the paths of its animation."""
    if body_id == 0:
        return "world"
    return re.sub(r"\W", "_", f"{model.body(body_id).name} {body_id}", flags=re.ASCII)


def page(motion: Motion, period: float) -> str:
    """The HTML of a viewer that plays the motion, whose poses are `period` seconds apart."""
    model = motion.model
    shot = camera.plan_shot(motion, period)
    scenery.coarsen_meshes(model, _MESH_GRAIN * shot.radius)
    if shot.follows:
        scenery.extend_floors(model)
    shapes: dict[str, list[_Json]] = {}
    for geom_id in range(model.ngeom):
        is_visible = model.geom_rgba[geom_id, 3] > 0
        if model.geom_group[geom_id] < _SHOWN_GROUPS and is_visible:
            body = _body_name(model, int(model.geom_bodyid[geom_id]))
            shapes.setdefault(body, []).append(_shape(model, geom_id))
    for site_id in range(model.nsite):  # a target is often only a site
        is_visible = model.site_rgba[site_id, 3] > 0
        if model.site_group[site_id] < _SHOWN_GROUPS and is_visible:
            body = _body_name(model, int(model.site_bodyid[site_id]))
            shapes.setdefault(body, []).append(_site_shape(model, site_id))
    states = [
        {"pos": _rounded(data.xpos[1:]), "rot": _rounded(data.xquat[1:])} for data in motion.posed()
    ]
    system = {"opt": {"timestep": period}, "geoms": shapes, "states": {"x": states}}
    return html.render_from_json(json.dumps(system), "100vh", colab=False, base_url=None)
