"""Where the camera stands, for any model: it follows a robot that travels, and else holds still."""

from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from headrace.tools.render.motion import Motion

_STEADYING_SECONDS = 0.4  # longer than a stride, so that the picture does not bob with the gait
_MARGIN = 1.15


class Shot(NamedTuple):
    targets: NDArray[np.float64]  # [pose, 3]
    radius: float  # of what must stay in view
    distance: float
    elevation: float  # degrees
    follows: bool


def _steadied(path: NDArray[np.float64], half: int) -> NDArray[np.float64]:
    """A moving mean. Padding by odd reflection keeps the ends on the robot at any speed."""
    padded = np.pad(path, ((half, half), (0, 0)), "reflect", reflect_type="odd")
    return np.lib.stride_tricks.sliding_window_view(padded, 2 * half + 1, axis=0).mean(-1)


def _robot(model: Any) -> int:
    """The root body of the tree with the most joints."""
    return int(np.bincount(model.body_rootid[model.dof_bodyid], minlength=1).argmax())


def plan(motion: Motion, period: float) -> Shot:
    model, robot = motion.model, _robot(motion.model)
    moments = [(d.geom_xpos.copy(), d.subtree_com[robot].copy()) for d in motion.posed()]
    places, centres = (np.array(x) for x in zip(*moments, strict=True))
    solid = (model.geom_type != mujoco.mjtGeom.mjGEOM_PLANE) & (model.geom_bodyid > 0)
    own = solid & (model.body_rootid[model.geom_bodyid] == robot)

    def reach(geoms: NDArray[np.bool_], targets: NDArray[np.float64]) -> NDArray[np.float64]:
        gaps = np.linalg.norm(places[:, geoms] - targets[:, None], axis=2)
        return (gaps + model.geom_rbound[geoms]).max(1, initial=1e-3)

    size = float(np.median(reach(own, centres)))
    follows = bool(np.linalg.norm(np.ptp(centres[:, :2], axis=0)) > 3 * size)
    points = places[:, solid].reshape(-1, 3) if solid.any() else centres
    if follows:
        targets = _steadied(centres, min(round(_STEADYING_SECONDS / period), len(centres) - 1))
        radius = float(np.quantile(reach(own, targets), 0.9))
    else:
        targets = np.tile((points.min(0) + points.max(0)) / 2, (len(centres), 1))
        radius = float(reach(solid, targets).max())
    is_flat = np.ptp(points[:, 2]) < 0.1 * size  # such as an arm on a table
    distance = _MARGIN * radius / np.sin(np.radians(model.vis.global_.fovy / 2))
    return Shot(targets, radius, float(distance), -65.0 if is_flat else -25.0, follows)
