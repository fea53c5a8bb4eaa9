"""Stands the robot on its floor in C MuJoCo, to settle its gains and to see that it stays up."""

from typing import NamedTuple

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from headrace.envs.walking.model.hulls import Array
from headrace.envs.walking.model.legs import Leg
from headrace.envs.walking.model.motors import Motors, configure, drive, with_gains
from headrace.envs.walking.model.options import Options, Unfit
from headrace.envs.walking.model.scene import Scene

_SECONDS = 2.0
_STIFFNESS = 0.75  # per radian, in weights times leg lengths
_STIFFENINGS = (1, 2, 4)
_MOST_TILT = 0.25  # radians
_MOST_SAG = 0.2  # of the leg's length


class Standing(NamedTuple):
    motors: Motors  # with the gains that it stood with
    sag: float  # how far the trunk sank
    is_steady: bool  # else it topples unless a policy balances it


def stand(
    scene: Scene, own: Motors, legs: list[Leg], qpos: Array, leg_length: float, options: Options
) -> Standing:
    """Finds the softest gains that hold the pose, and leaves them in the scene's model."""
    model = scene.model
    is_slide = model.jnt_type[own.joints] == mujoco.mjtJoint.mjJNT_SLIDE
    needed = _STIFFNESS * scene.weight * np.where(is_slide, 4 / leg_length, leg_length)
    tried = [with_gains(scene, own, qpos, each * needed, options) for each in _STIFFENINGS]
    for motors in tried:
        configure(model, own, motors)
        sag = _sag(scene, motors, qpos)
        if sag is not None and sag < _MOST_SAG * leg_length:
            return Standing(motors, sag, is_steady=True)
    motors = tried[0]
    configure(model, own, motors)
    _refuse_weak_motors(scene, motors, legs, qpos)
    if len(legs) > 2:
        raise Unfit(
            "the robot does not stay up when its motors hold the pose. Give another with "
            "--env-args pose=KEYFRAME or pose.JOINT=ANGLE, or other gains with stiffness= and "
            "damping=. If its own links overlap there, exclude those contacts in the file."
        )
    return Standing(motors, sag=0.0, is_steady=False)


def _sag(scene: Scene, motors: Motors, qpos: Array) -> float | None:
    """How far the trunk sinks while the motors hold the pose. None if it tips over or diverges."""
    model = scene.model
    data = scene.posed(qpos)
    attitude = Rotation.from_quat(data.xquat[scene.trunk], scalar_first=True)
    clear_of_ground(model, data, scene)
    height = data.xpos[scene.trunk, 2]
    targets = qpos[model.jnt_qposadr[motors.joints]]
    drive(model, data, motors, targets, round(_SECONDS / model.opt.timestep))
    turn = Rotation.from_quat(data.xquat[scene.trunk], scalar_first=True) * attitude.inv()
    has_diverged = data.warning[mujoco.mjtWarning.mjWARN_BADQACC].number > 0
    if has_diverged or turn.apply([0, 0, 1])[2] < np.cos(_MOST_TILT):
        return None
    return max(0.0, float(height - data.xpos[scene.trunk, 2]))


def clear_of_ground(model: mujoco.MjModel, data: mujoco.MjData, scene: Scene) -> None:
    """Lifts the robot out of whatever the world has where it stands."""
    for _ in range(100):
        mujoco.mj_fwdPosition(model, data)
        roots = model.body_rootid[model.geom_bodyid[data.contact.geom]]
        is_on_ground = (roots == scene.trunk).sum(1) == 1
        depth = -data.contact.dist[is_on_ground].min(initial=0)
        if depth < 1e-4:
            return
        data.qpos[scene.root_qpos + 2] += depth


def _refuse_weak_motors(scene: Scene, motors: Motors, legs: list[Leg], qpos: Array) -> None:
    """Compares the motors with what the pose takes when the feet share the weight."""
    model = scene.model
    data = scene.posed(qpos)
    mujoco.mj_forward(model, data)
    torques = data.qfrc_bias.copy()
    share = scene.weight / len(legs)
    jacobian = np.zeros((3, model.nv))
    for leg in legs:
        point = leg.bottom(data) if len(leg.joints) < 5 else data.xanchor[leg.joints[-1]]
        mujoco.mj_jac(model, data, jacobian, None, point, leg.foot)
        torques -= share * jacobian[2]
    needed = abs(torques[model.jnt_dofadr[motors.joints]])
    worst = (needed / np.maximum(motors.max_torque, 1e-12)).argmax()
    if needed[worst] > 0.8 * motors.max_torque[worst]:
        (name,) = scene.joint_names([motors.joints[worst]])
        raise Unfit(
            f"the motors are too weak to stand: {name} must hold {needed[worst]:.3g} N m, and has "
            f"{motors.max_torque[worst]:.3g}. If the file's limit is wrong, give --env-args "
            f"max_torque={3 * needed[worst]:.2g}. Or straighten the legs, with pose.JOINT=ANGLE."
        )
