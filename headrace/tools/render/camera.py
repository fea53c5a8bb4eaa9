"""Places the camera for any model. It follows a robot that travels, and otherwise holds still."""

from typing import NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from headrace.tools.render.motion import Motion

_SMOOTHING_SECONDS = 0.4  # longer than a stride, so that the picture does not bob with the gait
_MARGIN = 1.15  # round what must stay in view
_TRAVEL_TO_FOLLOW = 3  # in robot sizes
_FLAT_HEIGHT = 0.1  # in robot sizes; a flatter scene, such as an arm on a table, is seen from above
_ELEVATION = -25.0  # degrees
_FLAT_ELEVATION = -65.0


class Shot(NamedTuple):
    """Where the camera looks, and from how far, throughout a motion."""

    targets: NDArray[np.float64]  # [pose, 3]
    radius: float  # of what must stay in view
    distance: float
    elevation: float  # degrees
    follows: bool


def _moving_mean(path: NDArray[np.float64], half_window: int) -> NDArray[np.float64]:
    """Padding by odd reflection keeps the path's ends on the robot at any speed."""
    padded = np.pad(path, ((half_window, half_window), (0, 0)), "reflect", reflect_type="odd")
    return np.lib.stride_tricks.sliding_window_view(padded, 2 * half_window + 1, axis=0).mean(-1)


def _robot_root(model: mujoco.MjModel) -> int:
    """The root body of the tree with the most degrees of freedom."""
    return int(np.bincount(model.body_rootid[model.dof_bodyid], minlength=1).argmax())


def _paths(motion: Motion, root: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The geoms' and then the sites' positions, [pose, n, 3], and the robot's centre of mass."""
    positions = []
    centres = []
    for data in motion.posed():
        positions.append(np.concatenate([data.geom_xpos, data.site_xpos]))
        centres.append(data.subtree_com[root].copy())
    return np.array(positions), np.array(centres)


def plan_shot(motion: Motion, period: float) -> Shot:
    """Frames a motion whose poses are `period` seconds apart."""
    model = motion.model
    root = _robot_root(model)
    positions, centres = _paths(motion, root)
    is_solid = (model.geom_type != mujoco.mjtGeom.mjGEOM_PLANE) & (model.geom_bodyid > 0)
    is_marker = model.body_mocapid[model.site_bodyid] >= 0  # such a site is framed like a geom
    bodies = np.concatenate([model.geom_bodyid, model.site_bodyid])
    radii = np.concatenate([model.geom_rbound, model.site_size.max(1)])
    body_geoms = np.concatenate([is_solid, is_marker])
    robot_geoms = body_geoms & (model.body_rootid[bodies] == root)

    def reach(geoms: NDArray[np.bool_], targets: NDArray[np.float64]) -> NDArray[np.float64]:
        """For each pose, the radius about its target that holds these geoms."""
        gaps = np.linalg.norm(positions[:, geoms] - targets[:, None], axis=2)
        return (gaps + radii[geoms]).max(1, initial=1e-3)

    robot_size = float(np.median(reach(robot_geoms, centres)))
    travel = np.linalg.norm(np.ptp(centres[:, :2], axis=0))
    follows = bool(travel > _TRAVEL_TO_FOLLOW * robot_size)
    points = positions[:, body_geoms].reshape(-1, 3) if body_geoms.any() else centres
    if follows:
        half_window = min(round(_SMOOTHING_SECONDS / period), len(centres) - 1)
        targets = _moving_mean(centres, half_window)
        radius = float(np.quantile(reach(robot_geoms, targets), 0.9))
    else:
        targets = np.tile((points.min(0) + points.max(0)) / 2, (len(centres), 1))
        radius = float(reach(body_geoms, targets).max())
    is_flat = np.ptp(points[:, 2]) < _FLAT_HEIGHT * robot_size
    elevation = _FLAT_ELEVATION if is_flat else _ELEVATION
    distance = _MARGIN * radius / np.sin(np.radians(model.vis.global_.fovy / 2))
    return Shot(targets, radius, float(distance), elevation, follows)
