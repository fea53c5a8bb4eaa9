"""All that a walking task knows of a robot, derived from its file."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from headrace.envs.robots import bilateral
from headrace.envs.walking.model.hulls import Array, Hull, link_hulls, sole
from headrace.envs.walking.model.legs import Leg
from headrace.envs.walking.model.motors import Motors, passive_damping, read_motors
from headrace.envs.walking.model.options import AXES, Options, Unfit, by_joint, matching
from headrace.envs.walking.model.pose import Stance, find_stance
from headrace.envs.walking.model.scene import Scene, read_scene
from headrace.envs.walking.model.skeleton import Skeleton, build_skeleton, moving_joints
from headrace.envs.walking.model.standing import Standing, stand
from headrace.policies.symmetry import Reflection

_STEPS_PER_CONTROL = 4  # of the skeleton
_LONGEST_STEP = 0.005  # seconds
_SWING = 0.5  # radians from the pose at an action of 1, with no load


class Build(NamedTuple):
    """What differs between two legs and more. Times are in units of sqrt(leg length / gravity)."""

    top_speed: float  # in leg lengths per unit of time, so the square root of a Froude number
    gait_period: float
    lift: float  # of a swinging foot, in leg lengths


_BIPED = Build(top_speed=0.35, gait_period=3.2, lift=0.13)
_MANY_LEGS = Build(top_speed=0.55, gait_period=2.6, lift=0.2)


class Mirror(NamedTuple):
    joints: Reflection  # the driven ones
    feet: Reflection


@dataclass(frozen=True)
class Robot:
    """Lengths are in metres, and joints' positions in radians."""

    scene: Scene
    skeleton: Skeleton
    stance: Stance  # on the floor, and facing along the world's x
    forward: str  # the trunk's own axis that is ahead
    soles: list[Hull]
    own_motors: Motors  # as the file has them
    standing: Standing  # with the motors as they are driven
    driven: NDArray[np.int_]  # the indices of the motors that the policy moves. The rest hold still
    action_scale: Array
    mirror: Mirror | None
    gait_groups: NDArray[np.int_]  # 0 or 1 for each foot: the groups swing in turn
    leg_length: float
    gravity: float
    control_period: float
    gait_period: float
    lift: float
    top_speeds: Array  # ahead, sideways, and turning in rad/s

    @property
    def motors(self) -> Motors:
        """Those that the policy moves."""
        return self.standing.motors.taking(self.driven)

    def angles(self, motors: Motors) -> Array:
        """Where the pose has these motors' joints."""
        return self.stance.qpos[self.scene.model.jnt_qposadr[motors.joints]]

    @property
    def height(self) -> float:
        """Of the trunk, when the robot stands."""
        unloaded = self.stance.qpos[self.scene.root_qpos + 2] - self.scene.floor_height
        return round(float(unloaded - self.standing.sag), 3)

    @property
    def upright(self) -> Rotation:
        """From the trunk's frame to the base frame, whose x is ahead and z up in the pose."""
        return _attitude(self.scene, self.stance.qpos)


def derive_robot(path: Path, options: Options) -> Robot:
    """Raises `Unfit`, with the cause and the keyword that may help."""
    scene = read_scene(path, options)
    model = scene.model
    gravity = -float(model.opt.gravity[2])
    if gravity <= 0 or model.opt.gravity[:2].any():
        raise Unfit(f"the model's gravity is {model.opt.gravity}. It must point down the z axis.")
    own_motors = read_motors(scene)
    stance = _on_the_floor(scene, find_stance(scene, link_hulls(scene), options))
    legs = stance.legs
    data = scene.posed(stance.qpos)
    lengths = [np.linalg.norm(leg.hip(data) - leg.bottom(data)) for leg in legs]
    leg_length = round(float(np.mean(lengths)), 3)
    time_unit = math.sqrt(leg_length / gravity)
    driven, joints = _driven(scene, legs, own_motors, options.joints)
    standing = stand(scene, own_motors, legs, stance.qpos, leg_length, options)
    motors = standing.motors.taking(driven)
    control_period = _control_period(model, time_unit, options.control_period)
    substeps = max(_STEPS_PER_CONTROL, math.ceil(control_period / _LONGEST_STEP - 1e-6))

    forward = options.forward
    if forward is None:
        forward = _guess_forward(scene, stance, joints, standing.motors)
    stance = stance._replace(qpos=_facing(scene, stance.qpos, forward))
    data = scene.posed(stance.qpos)
    soles = {
        leg.foot: sole(leg.hull, data.xmat[leg.foot].reshape(3, 3), leg_length) for leg in legs
    }
    skeleton = build_skeleton(
        scene, stance.qpos, joints, soles, standing.motors, control_period / substeps
    )
    feet = np.array([leg.bottom(data) for leg in legs])
    build = _BIPED if len(legs) == 2 else _MANY_LEGS
    speed = _top_speed(scene, motors, leg_length, build.top_speed * leg_length / time_unit)
    speed = options.top_speed or round(speed, 2)
    radius = np.linalg.norm((feet - feet.mean(0))[:, :2], axis=1).mean()
    turn = options.top_turn or round(min(1.0, 0.5 * speed / max(radius, 1e-3)), 2)
    return Robot(
        scene=scene,
        skeleton=skeleton,
        stance=stance,
        forward=forward,
        soles=list(soles.values()),
        own_motors=own_motors,
        standing=standing,
        driven=driven,
        action_scale=_action_scale(scene, motors, leg_length, len(legs), options),
        mirror=_mirror(skeleton, stance.qpos, motors, feet) if options.mirror else None,
        gait_groups=_gait_groups(feet),
        leg_length=leg_length,
        gravity=gravity,
        control_period=control_period,
        gait_period=options.gait_period or round(build.gait_period * time_unit, 2),
        lift=round(build.lift * leg_length, 3),
        top_speeds=np.array([speed, speed / 2, turn]),
    )


def _on_the_floor(scene: Scene, stance: Stance) -> Stance:
    data = scene.posed(stance.qpos)
    qpos = stance.qpos.copy()
    qpos[scene.root_qpos + 2] += scene.floor_height - min(
        leg.bottom(data)[2] for leg in stance.legs
    )
    return stance._replace(qpos=qpos)


def _driven(
    scene: Scene, legs: list[Leg], motors: Motors, patterns: list[str] | None
) -> tuple[NDArray[np.int_], list[int]]:
    """The indices of the motors that the policy moves, and all the joints that move in training."""
    in_legs = moving_joints(scene, legs, held=set())
    is_driven = np.isin(motors.joints, in_legs)
    if patterns:
        names = scene.joint_names(motors.joints.tolist())
        is_driven[:] = False
        for pattern in patterns:
            is_driven[matching("joints", pattern, names, "joint with a motor")] = True
    for leg in legs:
        if not np.isin(leg.joints, motors.joints[is_driven]).any():
            raise Unfit(
                f"no motor moves the leg that ends in {scene.body_name(leg.foot)}. Give it an "
                "actuator in the file, or name others with --env-args feet= or joints=."
            )
    unheld = moving_joints(scene, legs, held=set(motors.joints[~is_driven]))
    return np.flatnonzero(is_driven), sorted({*unheld, *motors.joints[is_driven].tolist()})


def _control_period(model: mujoco.MjModel, time_unit: float, wanted: float | None) -> float:
    """50 Hz, or 100 Hz for a very small robot, as a whole number of the model's own steps."""
    step = model.opt.timestep
    period = wanted or (0.02 if time_unit > 0.08 else 0.01)
    nearest = round(max(1, round(period / step)) * step, 9)
    if wanted and not math.isclose(wanted, nearest):
        raise Unfit(
            f"control_period must be a whole number of the model's steps of {step:g} s. The "
            f"nearest is {nearest:g}."
        )
    return float(nearest)


def _attitude(scene: Scene, qpos: Array) -> Rotation:
    return Rotation.from_quat(qpos[scene.root_qpos + 3 :][:4], scalar_first=True)


def _heading(scene: Scene, qpos: Array, axis: str) -> Array:
    """One of the trunk's own axes, as the world's x and y."""
    own = np.vstack([np.eye(3), -np.eye(3)])[AXES.index(axis)]
    return _attitude(scene, qpos).apply(own)[:2]


def _facing(scene: Scene, qpos: Array, axis: str) -> Array:
    """The pose, turned about the vertical so that this axis of the trunk is along x."""
    x, y = _heading(scene, qpos, axis)
    if math.hypot(x, y) < 0.5:
        raise Unfit(f"forward: the trunk's {axis} axis points up or down when the robot stands.")
    attitude = Rotation.from_euler("z", -math.atan2(y, x)) * _attitude(scene, qpos)
    turned = qpos.copy()
    turned[scene.root_qpos + 3 :][:4] = attitude.as_quat(scalar_first=True).round(9)
    return turned


def _guess_forward(scene: Scene, stance: Stance, joints: list[int], motors: Motors) -> str:
    """The first level axis of the trunk that has a mirror image of each leg on its other side."""
    level = [axis for axis in AXES[:3] if np.linalg.norm(_heading(scene, stance.qpos, axis)) > 0.7]
    level.sort(key=lambda axis: -_heading(scene, stance.qpos, axis)[0].round(1))
    for axis in level:
        qpos = _facing(scene, stance.qpos, axis)
        bare = build_skeleton(scene, qpos, joints, {}, motors, _LONGEST_STEP)
        data = scene.posed(qpos)
        feet = bilateral.swapping(np.array([leg.bottom(data) for leg in stance.legs]))
        has_sides = feet.sources != tuple(range(len(stance.legs)))
        if has_sides and bilateral.find_sides(bare.model, qpos[bare.places]):
            return axis
    return level[0]


def _mirror(skeleton: Skeleton, qpos: Array, motors: Motors, feet: Array) -> Mirror | None:
    """None unless the legs, their motors and their gait are alike on both sides."""
    sides = bilateral.find_sides(skeleton.model, qpos[skeleton.places])
    if sides is None:
        return None
    joints = sides.joints.restricted_to([skeleton.joints.index(each) - 1 for each in motors.joints])
    if joints is None or not np.allclose(joints.unsigned(motors.stiffness), motors.stiffness, 0.2):
        return None
    of_feet = bilateral.swapping(feet)
    groups = _gait_groups(feet)
    return Mirror(joints, of_feet) if np.ptp(groups ^ groups[list(of_feet.sources)]) == 0 else None


def _gait_groups(feet: Array) -> NDArray[np.int_]:
    """Every second foot round the robot, which is a trot on four legs and a tripod gait on six."""
    x, y, _ = (feet - feet.mean(0)).T
    return np.arctan2(y, x).argsort().argsort() % 2


def _top_speed(scene: Scene, motors: Motors, leg_length: float, natural: float) -> float:
    """The speed that suits the robot's size, unless its joints' damping makes them too slow."""
    model = scene.model
    damping = passive_damping(model, motors)[model.jnt_dofadr[motors.joints]]
    joint_speed = np.median(motors.max_torque / np.maximum(damping, 1e-9))
    return float(min(natural, 0.3 * joint_speed * leg_length))


def _action_scale(
    scene: Scene, motors: Motors, leg_length: float, legs: int, options: Options
) -> Array:
    """A stride's swing, and what a joint gives way by under its share of the weight."""
    is_slide = scene.model.jnt_type[motors.joints] == mujoco.mjtJoint.mjJNT_SLIDE
    load = scene.weight / legs * np.where(is_slide, 1, leg_length / 2)
    load = np.minimum(load, motors.max_torque)
    swing = _SWING * np.where(is_slide, leg_length, 1)
    guesses = (swing + np.minimum(load / motors.stiffness, swing)).round(2)
    names = scene.joint_names(motors.joints.tolist())
    return by_joint("action_scale", options, names, guesses)
