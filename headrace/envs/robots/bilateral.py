"""Finds a robot's left-right symmetry from its model: which joint mirrors which, and how."""

from typing import NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from headrace.policies.symmetry import Reflection

Array = NDArray[np.float64]

# The mirror is the trunk's x-z plane.
VECTOR = Reflection((0, 1, 2), (1.0, -1.0, 1.0), (0.0,) * 3)
SPIN = Reflection((0, 1, 2), (-1.0, 1.0, -1.0), (0.0,) * 3)  # an angular velocity, or an axis
COMMAND = Reflection((0, 1, 2), (1.0, -1.0, -1.0), (0.0,) * 3)  # forward, sideways and turning

_TOLERANCE = 0.05  # as a share of the robot's size, of a link's mass, and of a radian


class Sides(NamedTuple):
    """What the mirror does to the joints' offsets from a pose, and to the actuators' controls."""

    joints: Reflection  # all but the free joint, which is the model's first
    motors: Reflection


def find_sides(model: mujoco.MjModel, qpos: Array) -> Sides | None:
    """None unless the robot is its own mirror image in this pose.

    The trunk is taken as it is turned in `qpos`, where the robot must face along x.
    """
    is_hinge = model.jnt_type[1:] == mujoco.mjtJoint.mjJNT_HINGE
    if not (is_hinge | (model.jnt_type[1:] == mujoco.mjtJoint.mjJNT_SLIDE)).all():
        return None
    data = mujoco.MjData(model)
    data.qpos = qpos
    mujoco.mj_kinematics(model, data)
    axes = data.xaxis[1:]
    bodies = model.jnt_bodyid[1:]
    anchors = data.xanchor[1:] - data.xanchor[1:].mean(0)
    size = max(np.linalg.norm(anchors, axis=1).max(), 1e-6)
    alignment = np.where(is_hinge[:, None], SPIN(axes), VECTOR(axes)) @ axes.T
    # A hinge is the same wherever its anchor is along its axis.
    gaps = np.cross(VECTOR(anchors)[:, None] - anchors, axes)
    masses = np.log(model.body_subtreemass[bodies] + 1e-9)
    errors = np.maximum.reduce(
        [
            np.linalg.norm(gaps, axis=2) / size,
            np.arccos(abs(alignment).clip(0, 1)),
            abs(masses[:, None] - masses),
            is_hinge[:, None] != is_hinge,
        ]
    )
    distances = np.linalg.norm(VECTOR(anchors)[:, None] - anchors, axis=2) / size
    joints, partners = linear_sum_assignment(errors + distances)
    if errors[joints, partners].max() > _TOLERANCE or (partners[partners] != joints).any():
        return None
    signs = np.sign(alignment[joints, partners])
    of_joints = Reflection(tuple(partners.tolist()), tuple(signs.tolist()), (0.0,) * len(joints))
    of_motors = _of_motors(model, of_joints)
    return Sides(of_joints, of_motors) if of_motors else None


def _of_motors(model: mujoco.MjModel, of_joints: Reflection) -> Reflection | None:
    """None unless each actuator has a joint of its own, whose partner has one too."""
    driven = (model.actuator_trnid[:, 0] - 1).tolist()
    drives_joints = (model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT).all()
    if not drives_joints or len(set(driven)) < model.nu:
        return None
    of_motors = of_joints.restricted_to(driven)
    if of_motors is None:
        return None
    gears = np.sign(model.actuator_gear[:, 0])
    return of_motors._replace(signs=tuple((gears * of_motors(gears)).tolist()))


def swapping(points: Array) -> Reflection:
    """The permutation that takes each of [n, 3] points, such as feet, to its mirror image's."""
    centred = points - points.mean(0)
    distances = np.linalg.norm(VECTOR(centred)[:, None] - centred, axis=2)
    return Reflection.permuting(linear_sum_assignment(distances)[1].tolist())


def of_each_vector(order: Reflection) -> Reflection:
    """The reflection of one vector for each of the things that `order` swaps."""
    sources = [3 * source + axis for source in order.sources for axis in range(3)]
    return Reflection(tuple(sources), VECTOR.signs * len(order.sources), (0.0,) * len(sources))
