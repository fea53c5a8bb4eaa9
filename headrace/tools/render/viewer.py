"""A motion in Brax's interactive viewer. Brax's own writer takes only its `System` and states."""

import json
import re
from typing import Any

import mujoco
import numpy as np
from brax.io import html

from headrace.tools.render import camera, scenery
from headrace.tools.render.motion import Motion

_SHAPES = {
    int(getattr(mujoco.mjtGeom, f"mjGEOM_{name.upper()}")): name
    for name in ("Plane", "Sphere", "Capsule", "Cylinder", "Box", "Mesh")
}
_UNPAINTED = (0.5, 0.5, 0.5, 1.0)
_BRAX_BROWN = (0.4, 0.33, 0.26, 1.0)
_GRAIN = 0.005  # of the robot's radius; the page holds a copy of a mesh for each use
_SHOWN_GROUPS = 3  # as in MuJoCo, where later groups are for collision shapes


def _listed(array: Any) -> Any:
    return np.asarray(array, float).round(5).tolist()


def _mesh(model: Any, geom: Any) -> dict[str, Any]:
    mesh = model.mesh(geom.dataid[0])
    corners = model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]]
    used, faces = np.unique(corners, return_inverse=True)
    vertices = model.mesh_vert[mesh.vertadr[0] + used]
    return {"vert": _listed(vertices), "face": faces.reshape(-1, 3).tolist()}


def _shape(model: Any, geom: Any) -> dict[str, Any]:
    rgba = geom.rgba
    if tuple(rgba) == _UNPAINTED:
        painted = geom.matid[0] >= 0 and model.mat_rgba[geom.matid[0], :3].min() < 1
        rgba = model.mat_rgba[geom.matid[0]] if painted else _BRAX_BROWN
    name, rot, size = _SHAPES.get(geom.type[0]), geom.quat, geom.size
    if name == "Plane":
        size = 2 * size  # the viewer takes a plane's whole sides
    elif geom.type[0] == mujoco.mjtGeom.mjGEOM_HFIELD:  # the viewer lacks these two
        name, size = "Plane", np.zeros(3)
    elif name is None:
        name = "Box"
    return {
        "name": name,
        "link_idx": int(geom.bodyid[0]) - 1,
        **{k: _listed(v) for k, v in {"pos": geom.pos, "rot": rot, "rgba": rgba}.items()},
        "size": _listed(size),
        **(_mesh(model, geom) if name == "Mesh" else {}),
    }


def page(motion: Motion, period: float) -> str:
    model, bodies = motion.model, dict[str, list[dict[str, Any]]]()
    shot = camera.plan(motion, period)
    scenery.coarsen_meshes(model, _GRAIN * shot.radius)
    if shot.follows:
        scenery.extend_floors(model)
    for geom in map(model.geom, range(model.ngeom)):
        if geom.group[0] < _SHOWN_GROUPS and geom.rgba[3] > 0:
            body = model.body(geom.bodyid[0])
            # The viewer puts a name into its HTML, and into the paths of its animation.
            name = re.sub(r"\W", "_", f"{body.name} {body.id}", flags=re.ASCII)
            bodies.setdefault(name if body.id else "world", []).append(_shape(model, geom))
    states = [{"pos": _listed(d.xpos[1:]), "rot": _listed(d.xquat[1:])} for d in motion.posed()]
    system = {"opt": {"timestep": period}, "geoms": bodies, "states": {"x": states}}
    return html.render_from_json(json.dumps(system), "100vh", colab=False, base_url=None)
