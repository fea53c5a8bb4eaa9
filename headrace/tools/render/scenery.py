"""Changes a recording's own copy of the model, to make it quicker to draw and easier to see."""

import mujoco
import numpy as np
from numpy.typing import NDArray

_NO_ID = -1  # MuJoCo's id for a missing material or texture


def _planes(model: mujoco.MjModel) -> NDArray[np.intp]:
    return np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE)


def extend_floors(model: mujoco.MjModel) -> None:
    """Draws planes without edges, as the physics has them. A good runner would pass the edge."""
    for plane in _planes(model):
        size = model.geom_size[plane, :2]
        material = model.geom_matid[plane]
        if material != _NO_ID and size.all() and not model.mat_texuniform[material]:
            model.mat_texrepeat[material] /= size
            model.mat_texuniform[material] = True
        size[:] = 0


def soften_floors(model: mujoco.MjModel) -> None:
    """Turns black and white floors, such as Brax's, grey. They strobe under a moving camera."""
    materials = model.geom_matid[_planes(model)]
    textures = model.mat_texid[materials[materials != _NO_ID]]
    for texture in set(textures.ravel()) - {_NO_ID}:
        size = model.tex_width[texture] * model.tex_height[texture] * model.tex_nchannel[texture]
        texels = model.tex_data[model.tex_adr[texture] :][:size]
        if texels.min() == 0 and texels.max() >= 200:
            texels[:] = 90 + texels // 6


def coarsen_meshes(model: mujoco.MjModel, grain: float) -> None:
    """Merges the vertices in each cube of side `grain`. Software OpenGL pays for every face."""
    for mesh in range(model.nmesh):
        vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        first_face = model.mesh_faceadr[mesh]
        span = slice(first_face, first_face + model.mesh_facenum[mesh])
        cubes = np.floor(vertices / grain).astype(int)
        _, first_in_cube, cube_of = np.unique(cubes, axis=0, return_index=True, return_inverse=True)
        faces = first_in_cube[cube_of.ravel()][model.mesh_face[span]]
        has_three_corners = (faces != np.roll(faces, 1, axis=1)).all(1)
        count = has_three_corners.sum()
        if not count:
            continue  # the whole mesh is smaller than the grain
        model.mesh_face[span] = faces
        for table in (model.mesh_face, model.mesh_facenormal, model.mesh_facetexcoord):
            table[span][:count] = table[span][has_three_corners]
        model.mesh_facenum[mesh] = count
