"""Finds the pose that a robot stands in: a keyframe, the file's own, or one that is solved for."""

import re
from typing import NamedTuple

import mujoco
import numpy as np
from scipy.optimize import least_squares

from headrace.envs.walking.model.hulls import Array, Hull, sole
from headrace.envs.walking.model.legs import (
    Leg,
    deepest_reach,
    find_legs,
    joint_bounds,
    named_legs,
)
from headrace.envs.walking.model.options import Options, Unfit, matching
from headrace.envs.walking.model.scene import Scene

FOUND = "found"  # the value of `pose` that passes over every keyframe

_STANDING_NAME = re.compile("home|stand|stance|default|nominal|init", re.IGNORECASE)
_LIMIT_MARGIN = 0.15  # radians of travel that a joint keeps, or a quarter of its range if less
# As shares of how far a leg can reach.
_LEVEL = 0.08
_CROUCH = 0.7
_USUAL_CROUCH = (0.4, 0.88)
_KNEE_DROP = 0.05  # of the hips, on flat feet
_ANKLE_JOINTS = 4  # a leg needs this many to set a sole flat


class Stance(NamedTuple):
    legs: list[Leg]
    qpos: Array  # with the trunk wherever the file has it
    source: str  # in words


def find_stance(scene: Scene, hulls: dict[int, Hull], options: Options) -> Stance:
    def legs_in(qpos: Array) -> list[Leg]:
        if options.feet:
            return named_legs(scene, hulls, options.feet)
        return find_legs(scene, hulls, qpos)

    model = scene.model
    names = [model.key(key).name for key in range(model.nkey)]
    if isinstance(options.pose, str) and options.pose != FOUND:
        qpos = model.key_qpos[matching("pose", options.pose, names, "keyframe")[0]].copy()
        return Stance(legs_in(qpos), qpos, f"the keyframe {options.pose}")
    if isinstance(options.pose, dict):
        qpos = _with_angles(scene, options.pose)
        return Stance(legs_in(qpos), qpos, "as given")

    rest = _within_limits(scene)
    keys = sorted(range(model.nkey), key=lambda key: not _STANDING_NAME.search(names[key]))
    for key in keys if options.pose is None else ():
        qpos = model.key_qpos[key].copy()
        try:
            legs = legs_in(qpos)
        except Unfit:
            continue
        if not _stands_in(scene, legs, qpos, deepest_reach(scene, legs, qpos).min()):
            continue
        if _STANDING_NAME.search(names[key]) or len(legs) >= len(legs_in(rest)):
            return Stance(legs, qpos, f"the keyframe {names[key] or key}")
    legs = legs_in(rest)
    solver = _Solver(scene, legs, rest)
    if model.neq or solver.is_bent_already():  # the solver knows nothing of closed chains
        return Stance(legs, rest, "the file's own, as no keyframe has it standing")
    return Stance(legs, solver.solve(), "found by bending the legs, as no keyframe has it standing")


def _within_limits(scene: Scene) -> Array:
    qpos = scene.model.qpos0.copy()
    places = scene.model.jnt_qposadr[scene.joints]
    qpos[places] = qpos[places].clip(*joint_bounds(scene, scene.joints))
    return qpos


def _with_angles(scene: Scene, angles: dict[str, float]) -> Array:
    model = scene.model
    qpos = _within_limits(scene)
    names = scene.joint_names(scene.joints)
    for pattern, angle in angles.items():
        for index in matching("pose", pattern, names, "joint"):
            joint = scene.joints[index]
            low, high = model.jnt_range[joint]
            if model.jnt_limited[joint] and not low <= angle <= high:
                raise Unfit(
                    f"pose: {names[index]} goes from {low:.3g} to {high:.3g}, so it cannot be at "
                    f"{angle:g}. Angles are in radians."
                )
            qpos[model.jnt_qposadr[joint]] = angle
    return qpos


def _stands_in(scene: Scene, legs: list[Leg], qpos: Array, reach: float) -> bool:
    """Whether the feet are level, and well below the hips."""
    data = scene.posed(qpos)
    is_level = np.ptp([leg.bottom(data)[2] for leg in legs]) < _LEVEL * reach
    return bool(is_level and min(leg.depth(data) for leg in legs) > _USUAL_CROUCH[0] * reach)


class _Solver:
    """Bends the legs until the feet are level and under the robot, with travel left both ways.

    Its start and its residuals treat left and right alike, so a symmetric robot stays symmetric.
    """

    def __init__(self, scene: Scene, legs: list[Leg], rest: Array) -> None:
        self._scene = scene
        self._legs = legs
        self._rest = rest
        self._joints = [joint for leg in legs for joint in leg.joints]
        self._places = scene.model.jnt_qposadr[self._joints]
        low, high = joint_bounds(scene, self._joints)
        margin = np.minimum(_LIMIT_MARGIN, (high - low) / 4)
        self._low = low + margin
        self._high = high - margin
        self._reach = deepest_reach(scene, legs, rest).min()
        self._drawn = scene.posed(scene.model.qpos0)  # soles are drawn flat
        self._soles = [self._sole(leg) for leg in legs]
        self._is_flat_footed = all(
            len(spheres.radii) > 1 and len(leg.joints) >= _ANKLE_JOINTS
            for leg, spheres in zip(legs, self._soles, strict=True)
        )
        self._data = scene.posed(rest)

    def _sole(self, leg: Leg) -> Hull:
        return sole(leg.hull, self._drawn.xmat[leg.foot].reshape(3, 3), self._reach)

    def is_bent_already(self) -> bool:
        angles = self._rest[self._places]
        has_travel = ((self._low <= angles) & (angles <= self._high)).all()
        if not (has_travel and _stands_in(self._scene, self._legs, self._rest, self._reach)):
            return False
        if self._is_flat_footed:
            return self._has_bent_knees()
        depth = self._legs[0].depth(self._scene.posed(self._rest))
        return bool(depth < _USUAL_CROUCH[1] * self._reach)

    def _has_bent_knees(self) -> bool:
        """A straight leg must turn its joints without bound to raise a level foot."""
        model = self._scene.model
        leg = self._legs[0]
        jacobian = np.zeros((6, model.nv))
        mujoco.mj_jacBody(
            model, self._scene.posed(self._rest), jacobian[:3], jacobian[3:], leg.foot
        )
        jacobian[:3] /= self._reach
        own = jacobian[:, model.jnt_dofadr[leg.joints]]
        raised = np.eye(6)[2]
        turns = np.linalg.lstsq(own, raised)[0]
        return bool(np.linalg.norm(turns) < 15 and np.allclose(own @ turns, raised, atol=0.3))

    def solve(self) -> Array:
        data = self._scene.posed(self._rest)
        if self._is_flat_footed:
            ground = self._legs[0].bottom(data)[2] + _KNEE_DROP * self._reach
        else:
            ground = np.mean([leg.hip(data)[2] for leg in self._legs]) - _CROUCH * self._reach
        angles = self._rest[self._places].clip(self._low, self._high)
        angles += 0.1 * ((self._low + self._high) / 2 - angles)
        # A straight leg has no slope to follow, so the knees are first pushed the usual way.
        for knee_weight, level_weight in ((1.0, 3.0), (0.0, 10.0), (0.0, 100.0)):
            if level_weight > 10:  # from here on, at a height that every leg can reach
                ground = np.mean([leg.bottom(self._posed(angles))[2] for leg in self._legs])
            angles = least_squares(
                self._residuals,
                angles,
                jac="3-point",
                bounds=(self._low, self._high),
                args=(ground, knee_weight, level_weight),
                max_nfev=100,
            ).x
        qpos = self._rest.copy()
        qpos[self._places] = angles.round(3)
        return qpos

    def _posed(self, angles: Array) -> mujoco.MjData:
        self._data.qpos[self._places] = angles
        mujoco.mj_kinematics(self._scene.model, self._data)
        mujoco.mj_comPos(self._scene.model, self._data)
        return self._data

    def _residuals(
        self, angles: Array, ground: float, knee_weight: float, level_weight: float
    ) -> Array:
        data = self._posed(angles)
        is_limited = self._scene.model.jnt_limited[self._joints]
        from_middle = (angles - (self._low + self._high) / 2) / (self._high - self._low)
        residuals = [0.1 * is_limited * from_middle, 0.03 * (angles - self._rest[self._places])]
        for leg, spheres in zip(self._legs, self._soles, strict=True):
            if self._is_flat_footed:
                misplacement = self._flat_misplacement(data, leg, spheres)
            else:
                misplacement = self._point_misplacement(data, leg)
            residuals += [
                level_weight * (leg.bottom(data)[2:] - ground) / self._reach,
                3 * misplacement,
                knee_weight * self._knee_straightness(data, leg),
            ]
        return np.concatenate(residuals)

    def _flat_misplacement(self, data: mujoco.MjData, leg: Leg, spheres: Hull) -> Array:
        """A sole stays flat and as far out as it was drawn, with the soles under the mass."""

        def middle(posed: mujoco.MjData) -> Array:
            rotation = posed.xmat[leg.foot].reshape(3, 3)
            return (posed.xpos[leg.foot] + rotation @ spheres.centres.mean(0))[:2]

        feet = [other.foot for other in self._legs]
        sideways = self._drawn.xpos[leg.foot] - self._drawn.xpos[feet].mean(0)
        outward = sideways[:2] / max(np.linalg.norm(sideways[:2]), 1e-9)
        spread = (middle(self._drawn) - self._drawn.subtree_com[self._scene.trunk, :2]) @ outward
        target = data.subtree_com[self._scene.trunk, :2] + spread * outward
        turn = data.xmat[leg.foot] - self._drawn.xmat[leg.foot]
        return np.concatenate([(middle(data) - target) / self._reach, turn])

    def _point_misplacement(self, data: mujoco.MjData, leg: Leg) -> Array:
        """A mammal's foot is under its hip. A sprawled leg keeps its heading, shin upright."""
        tip = self._tip(data, leg)
        if self._is_sprawled(leg):
            place = self._scene.model.jnt_qposadr[leg.joints[0]]
            lean = (tip - data.xanchor[leg.joints[-1]])[:2] / self._reach
            return np.append(0.3 * lean, data.qpos[place] - self._rest[place])
        pitch = self._drawn.xaxis[leg.joints[-1]]
        along_pitch = [abs(self._drawn.xaxis[joint] @ pitch) > 0.9 for joint in leg.joints]
        swing = leg.joints[along_pitch.index(True)]
        ahead = np.cross(pitch, [0, 0, 1])
        gaps = [(tip - data.xanchor[swing]) @ ahead, (tip - self._tip(self._drawn, leg)) @ pitch]
        return np.array(gaps) / self._reach

    def _tip(self, data: mujoco.MjData, leg: Leg) -> Array:
        """The point of the foot that is furthest from the last joint."""
        centres = leg.hull.centres
        gaps = np.linalg.norm(centres - self._scene.model.jnt_pos[leg.joints[-1]], axis=1)
        end = centres[gaps > 0.95 * gaps.max()].mean(0)
        return data.xpos[leg.foot] + data.xmat[leg.foot].reshape(3, 3) @ end

    def _is_sprawled(self, leg: Leg) -> bool:
        return len(self._legs) > 2 and abs(self._drawn.xaxis[leg.joints[0], 2]) > 0.7

    def _knee_straightness(self, data: mujoco.MjData, leg: Leg) -> Array:
        """0 once the knee points up on a sprawled leg, ahead on a biped, and else behind."""
        anchors = data.xanchor[leg.joints]
        drawn = self._drawn.xanchor[leg.joints]
        end = drawn[-1] if self._is_flat_footed else self._tip(self._drawn, leg)
        knee = np.linalg.norm(drawn - (drawn[0] + end) / 2, axis=1).argmin()
        offset = anchors[knee] - anchors[0]
        if self._is_sprawled(leg):
            return np.minimum(offset[2:] / self._reach, 0)
        ahead = np.cross(self._drawn.xaxis[leg.joints[knee]], [0, 0, 1])
        ahead *= np.sign(ahead[abs(ahead).argmax()])
        side = 1 if len(self._legs) == 2 else -1
        return np.minimum([side * offset @ ahead / self._reach - 0.2], 0)
