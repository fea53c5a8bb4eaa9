"""The collision shapes of a link as one set of spheres, and the few of them that make a sole."""

import itertools
from typing import NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from headrace.envs.walking.model.scene import Scene, can_collide

Array = NDArray[np.float64]

_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES), np.zeros_like(_ANGLES)])
_UP = np.array([0.0, 0.0, 1.0])

_SOLE_TILT = 0.1  # radians by which a foot is rocked to find its corners
_ROLL_TILTS = (0.25, 0.5, 0.75)  # and through which a round foot rolls in a stride
# As shares of the leg's length.
_FLAT_SPAN = 0.12
_LEAST_RADIUS = 0.01


class Hull(NamedTuple):
    """Spheres whose convex hull is that of some geoms. A box's corner has a radius of 0."""

    centres: Array  # [n, 3], in the link's frame
    radii: Array
    geoms: NDArray[np.int_]  # that each came from

    def furthest(self, direction: Array) -> int:
        """The sphere that reaches furthest along a unit vector of the link's frame."""
        return int((self.centres @ direction + self.radii).argmax())

    def bottom(self, data: mujoco.MjData, link: int) -> Array:
        """The lowest point, in the world."""
        rotation = data.xmat[link].reshape(3, 3)
        lowest = self.furthest(-rotation[2])
        return data.xpos[link] + rotation @ self.centres[lowest] - self.radii[lowest] * _UP

    def taking(self, indices: list[int]) -> "Hull":
        return Hull(self.centres[indices], self.radii[indices], self.geoms[indices])


def link_hulls(scene: Scene) -> dict[int, Hull]:
    """The hull of each link that collides. A link is a jointed body, with those fixed to it."""
    model = scene.model
    data = scene.posed(model.qpos0)
    parts: dict[int, list[Hull]] = {}
    is_own = model.body_rootid[model.geom_bodyid] == scene.trunk
    for geom in np.flatnonzero(is_own & can_collide(model)).tolist():
        link = int(model.body_weldid[model.geom_bodyid[geom]])
        points, radius = _spheres(model, geom)
        in_world = data.geom_xpos[geom] + points @ data.geom_xmat[geom].reshape(3, 3).T
        in_link = (in_world - data.xpos[link]) @ data.xmat[link].reshape(3, 3)
        part = Hull(in_link, np.full(len(points), radius), np.full(len(points), geom))
        parts.setdefault(link, []).append(part)
    return {
        link: Hull._make(map(np.concatenate, zip(*each, strict=True)))
        for link, each in parts.items()
    }


def _spheres(model: mujoco.MjModel, geom: int) -> tuple[Array, float]:
    """Centres in the geom's frame, and their radius."""
    size = model.geom_size[geom]
    match mujoco.mjtGeom(model.geom_type[geom]).name.removeprefix("mjGEOM_"):
        case "SPHERE":
            return np.zeros((1, 3)), size[0]
        case "CAPSULE":
            return np.array([size[1] * _UP, -size[1] * _UP]), size[0]
        case "CYLINDER":
            return np.vstack([size[0] * _CIRCLE + end * size[1] * _UP for end in (1, -1)]), 0.0
        case "ELLIPSOID":
            return size * np.vstack([_tilted(_UP, tilt) for tilt in _ANGLES[:13]]), 0.0
        case "MESH" | "SDF":
            mesh = model.geom_dataid[geom]
            return model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]], 0.0
    return size * _CORNERS, 0.0


def _tilted(pole: Array, tilt: float) -> Array:
    """A ring of unit vectors round the vertical `pole`."""
    return np.cos(tilt) * pole + np.sin(tilt) * _CIRCLE


def sole(hull: Hull, rotation: Array, leg_length: float) -> Hull:
    """The spheres that a foot meets the ground with, when its link has this rotation in the world.

    A flat foot gets one at each corner, and any other one that rolls as the foot does.
    """
    diagonals = _tilted(-_UP, _SOLE_TILT)[3::6] @ rotation
    corners: list[int] = []
    for corner in map(hull.furthest, diagonals):
        gaps = np.linalg.norm(hull.centres[corners] - hull.centres[corner], axis=1)
        if (gaps > _FLAT_SPAN / 3 * leg_length).all():
            corners.append(corner)
    flat = hull.taking(corners)
    if np.linalg.norm(np.ptp(flat.centres, axis=0)) < _FLAT_SPAN * leg_length:
        return _rolling_sphere(hull, rotation, leg_length)
    radii = np.maximum(flat.radii, _LEAST_RADIUS * leg_length)
    return Hull(flat.centres + np.outer(radii - flat.radii, rotation[2]), radii, flat.geoms)


def _rolling_sphere(hull: Hull, rotation: Array, leg_length: float) -> Hull:
    """A sphere reaches `centre @ d + radius` along `d`, so it is fitted by linear least squares."""
    down = -rotation[2]
    lowest = hull.furthest(down)
    if hull.radii[lowest] > 0:
        return hull.taking([lowest])
    own = hull.centres[hull.geoms == hull.geoms[lowest]]
    directions = np.vstack([_tilted(-_UP, tilt) for tilt in _ROLL_TILTS]) @ rotation
    reaches = (directions @ own.T).max(1)
    fitted = np.linalg.lstsq(np.column_stack([directions, np.ones(len(directions))]), reaches)[0]
    radius = np.clip(fitted[3], _LEAST_RADIUS * leg_length, _FLAT_SPAN * leg_length)
    centre = fitted[:3] + down * ((hull.centres[lowest] - fitted[:3]) @ down - radius)
    return Hull(centre[None], np.array([radius]), hull.geoms[[lowest]])
