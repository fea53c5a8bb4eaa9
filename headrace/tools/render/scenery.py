"""Changes to a rollout's own copy of the model, which make it quicker to draw and easier to see."""

from typing import Any

import mujoco
import numpy as np


def _planes(model: Any) -> Any:
    return np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE)


def extend_floors(model: Any) -> None:
    """A plane is endless to the physics, and a good runner soon leaves the part that is drawn."""
    for n in _planes(model):
        size, material = model.geom_size[n, :2], model.geom_matid[n]
        if material >= 0 and size.all() and not model.mat_texuniform[material]:
            model.mat_texrepeat[material] /= size
            model.mat_texuniform[material] = True
        size[:] = 0


def soften_floors(model: Any) -> None:
    """Brax's squares are black and white, which strobes under a moving camera."""
    materials = model.geom_matid[_planes(model)]
    for n in set(model.mat_texid[materials[materials >= 0]].ravel()) - {-1}:
        size = model.tex_width[n] * model.tex_height[n] * model.tex_nchannel[n]
        texels = model.tex_data[model.tex_adr[n] :][:size]
        if texels.min() == 0 and texels.max() >= 200:
            texels[:] = 90 + texels // 6


def coarsen_meshes(model: Any, grain: float) -> None:
    """Merges the vertices in each cube of this side. Software OpenGL pays for every face."""
    for n in range(model.nmesh):
        vertices = model.mesh_vert[model.mesh_vertadr[n] :][: model.mesh_vertnum[n]]
        span = slice(model.mesh_faceadr[n], model.mesh_faceadr[n] + model.mesh_facenum[n])
        cubes = np.floor(vertices / grain).astype(int)
        _, first, cube = np.unique(cubes, axis=0, return_index=True, return_inverse=True)
        faces = first[cube.ravel()][model.mesh_face[span]]
        kept = (faces != np.roll(faces, 1, axis=1)).all(1)
        if count := kept.sum():
            model.mesh_face[span] = faces
            for table in (model.mesh_face, model.mesh_facenormal, model.mesh_facetexcoord):
                table[span][:count] = table[span][kept]
            model.mesh_facenum[n] = count
