"""Drives each actuated joint as a position servo, whether its actuator is one or a torque motor."""

from dataclasses import dataclass, replace

import mujoco
import numpy as np
from numpy.typing import NDArray

from headrace.envs.walking.model.hulls import Array
from headrace.envs.walking.model.options import Options, Unfit, by_joint
from headrace.envs.walking.model.scene import Scene

_LAGS = (int(mujoco.mjtDyn.mjDYN_FILTER), int(mujoco.mjtDyn.mjDYN_FILTEREXACT))
_IMPLICIT = (int(mujoco.mjtIntegrator.mjINT_IMPLICIT), int(mujoco.mjtIntegrator.mjINT_IMPLICITFAST))

_SOFTEST_SERVO = 0.4  # of the stiffness that the robot needs. A softer one gets new gains
_LEAST_TRAVEL = 0.1  # radians of error before a motor is at its limit
_DAMPING_SECONDS = 0.03  # damping over stiffness


@dataclass(frozen=True)
class Motors:
    """Each array has an element for each joint that has a motor, in the order of the actuators.

    A joint's torque is `stiffness * (target - position) - damping * velocity`, up to `max_torque`.
    """

    actuators: NDArray[np.int_]
    joints: NDArray[np.int_]
    is_servo: NDArray[np.bool_]  # else a torque motor, for which the controller works that out
    stiffness: Array
    damping: Array
    max_torque: Array  # infinite if the model has no limit
    target_low: Array
    target_high: Array
    ctrl_scale: Array  # the actuator's `ctrl` for a target of 1, or for a torque of 1

    def taking(self, indices: NDArray[np.int_]) -> "Motors":
        return Motors(**{name: values[indices] for name, values in vars(self).items()})


def read_motors(scene: Scene) -> Motors:
    """As the file has them. A joint's motor is its first servo, or else its first torque motor."""
    model = scene.model
    is_servo = (model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE) & (
        model.actuator_biasprm[:, 1] < 0
    )
    is_usable = (
        (model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT)
        & np.isin(model.actuator_trnid[:, 0], scene.joints)
        & (model.actuator_gaintype == mujoco.mjtGain.mjGAIN_FIXED)
        & np.isin(model.actuator_dyntype, (int(mujoco.mjtDyn.mjDYN_NONE), *_LAGS))
        & (is_servo | ~model.actuator_biasprm.any(1))
        & (model.actuator_gainprm[:, 0] * model.actuator_gear[:, 0] != 0)
    )
    by_driven_joint: dict[int, int] = {}
    for actuator in sorted(np.flatnonzero(is_usable).tolist(), key=lambda each: not is_servo[each]):
        by_driven_joint.setdefault(model.actuator_trnid[actuator, 0], actuator)
    if not by_driven_joint:
        raise Unfit(
            f"none of the model's {model.nu} actuators is a torque motor or a position servo on "
            "one of the robot's joints, and a walking task drives no tendon, muscle or velocity "
            "servo. Take them out of the file, and give --env-args max_torque=N_M."
        )
    actuators = np.sort(list(by_driven_joint.values()))
    joints = model.actuator_trnid[actuators, 0]
    is_servo = is_servo[actuators]
    gear = model.actuator_gear[actuators, 0]
    gain = model.actuator_gainprm[actuators, 0]
    _, spring, damper = -model.actuator_biasprm[actuators, :3].T
    ctrl_scale = np.where(is_servo, spring * gear / gain, 1 / (gain * gear))

    def bounds(is_limited: NDArray[np.bool_], ranges: Array) -> Array:
        return np.where(is_limited[:, None], np.sort(ranges), [-np.inf, np.inf])

    has_ctrl_range = model.actuator_ctrllimited[actuators].astype(bool)
    ctrl_range = model.actuator_ctrlrange[actuators] / ctrl_scale[:, None]
    force_range = model.actuator_forcerange[actuators] * gear[:, None]
    torque_ranges = [
        bounds(has_ctrl_range & ~is_servo, ctrl_range),
        bounds(model.actuator_forcelimited[actuators], force_range),
        bounds(model.jnt_actfrclimited[joints], model.jnt_actfrcrange[joints]),
    ]
    target_low, target_high = bounds(has_ctrl_range & is_servo, ctrl_range).T
    return Motors(
        actuators=actuators,
        joints=joints,
        is_servo=is_servo,
        stiffness=spring * gear**2,
        damping=abs(damper) * gear**2,
        max_torque=abs(np.hstack(torque_ranges)).min(1),
        target_low=target_low,
        target_high=target_high,
        ctrl_scale=ctrl_scale,
    )


def passive_damping(model: mujoco.MjModel, motors: Motors) -> Array:
    """For each degree of freedom: the joint's own, and that of idle velocity servos."""
    damping = model.dof_damping.copy()
    is_on_joint = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT
    for actuator in set(np.flatnonzero(is_on_joint)) - set(motors.actuators):
        dof = model.jnt_dofadr[model.actuator_trnid[actuator, 0]]
        damping[dof] -= model.actuator_biasprm[actuator, 2] * model.actuator_gear[actuator, 0] ** 2
    return damping


def with_gains(scene: Scene, own: Motors, qpos: Array, needed: Array, options: Options) -> Motors:
    """Gives gains to torque motors, and to servos that are far softer than `needed`.

    They are no higher than the model's own time step can integrate.
    """
    model = scene.model
    step = model.opt.timestep
    dofs = model.jnt_dofadr[own.joints]
    passive = passive_damping(model, own)[dofs]
    inertia = _free_inertia(scene, qpos)[dofs] + step * passive
    names = scene.joint_names(own.joints.tolist())
    max_torque = by_joint("max_torque", options, names, own.max_torque)
    is_implicit = own.is_servo & (int(model.opt.integrator) in _IMPLICIT)
    highest = np.where(is_implicit, np.inf, 0.5 * inertia / step**2)
    needed = np.minimum.reduce([needed, highest, max_torque / _LEAST_TRAVEL])
    is_kept = own.stiffness >= _SOFTEST_SERVO * needed
    stiffness = np.where(is_kept, own.stiffness, _rounded(needed))
    stiffness = by_joint("stiffness", options, names, stiffness)
    damping = np.maximum(_DAMPING_SECONDS * stiffness - passive, 0)
    damping = np.minimum(damping, np.where(is_implicit, np.inf, 0.8 * inertia / step))
    damping = np.where(stiffness == own.stiffness, own.damping, _rounded(damping).clip(own.damping))
    damping = by_joint("damping", options, names, damping)
    return replace(own, stiffness=stiffness, damping=damping, max_torque=max_torque)


def _free_inertia(scene: Scene, qpos: Array) -> Array:
    """What a torque on each degree of freedom meets, when every other one is free to give way."""
    data = scene.posed(qpos)
    mujoco.mj_forward(scene.model, data)
    inverse = np.zeros((scene.model.nv, scene.model.nv))
    mujoco.mj_solveM(scene.model, data, inverse, np.eye(scene.model.nv))
    return 1 / inverse.diagonal()


def _rounded(values: Array) -> Array:
    """To two figures, which also keeps left and right alike."""
    return np.array([float(f"{value:.2g}") for value in values])


def configure(model: mujoco.MjModel, own: Motors, motors: Motors) -> None:
    """Writes into the model the servo gains, and the limits, that differ from the file's `own`."""
    gear = model.actuator_gear[motors.actuators, 0]
    servos = motors.actuators[motors.is_servo]
    model.actuator_gainprm[servos, 0] = (motors.stiffness / gear / own.ctrl_scale)[motors.is_servo]
    model.actuator_biasprm[servos, 1] = -(motors.stiffness / gear**2)[motors.is_servo]
    model.actuator_biasprm[servos, 2] = -(motors.damping / gear**2)[motors.is_servo]
    is_new = motors.max_torque != own.max_torque
    model.actuator_ctrllimited[motors.actuators[is_new & ~motors.is_servo]] = False
    model.jnt_actfrclimited[motors.joints[is_new]] = False
    model.actuator_forcelimited[motors.actuators[is_new]] = True
    limits = (motors.max_torque / abs(gear))[is_new]
    model.actuator_forcerange[motors.actuators[is_new]] = np.column_stack([-limits, limits])


def drive(
    model: mujoco.MjModel, data: mujoco.MjData, motors: Motors, targets: Array, steps: int
) -> None:
    """Steps C MuJoCo with the joints held to `targets`."""
    if motors.is_servo.all():
        data.ctrl[motors.actuators] = motors.ctrl_scale * targets
        mujoco.mj_step(model, data, steps)
        return
    places = model.jnt_qposadr[motors.joints]
    dofs = model.jnt_dofadr[motors.joints]
    for _ in range(steps):
        torque = motors.stiffness * (targets - data.qpos[places]) - motors.damping * data.qvel[dofs]
        data.ctrl[motors.actuators] = motors.ctrl_scale * np.where(motors.is_servo, targets, torque)
        mujoco.mj_step(model, data)
