"""Says in words what was found in a robot's file, and what training simplifies."""

import mujoco
import numpy as np

from headrace.envs.walking.model.hulls import Array
from headrace.envs.walking.model.robot import Robot
from headrace.envs.walking.model.scene import can_collide


def findings(robot: Robot) -> dict[str, str]:
    """A sentence under each label. The keywords that go over it are in brackets."""
    scene = robot.scene
    feet = ", ".join(scene.body_name(leg.foot) for leg in robot.stance.legs)
    ahead, sideways, turning = robot.top_speeds
    names = scene.joint_names(robot.motors.joints.tolist())
    angles = robot.angles(robot.motors)
    pose = ", ".join(f"{name} {angle:z.2f}" for name, angle in zip(names, angles, strict=True))
    return {
        "trunk": (
            f"{scene.body_name(scene.trunk)}, with its {robot.forward} axis ahead; "
            f"{scene.mass:.3g} kg in all [trunk, forward]"
        ),
        "feet": f"{feet}, on legs of {robot.leg_length:g} m [feet]",
        "pose": f"{robot.stance.source}: {pose} [pose]",
        "standing": _standing(robot),
        "joints": _joints(robot),
        "motors": _motors(robot),
        "control": (
            f"every {robot.control_period:g} s, up to {_span(robot.action_scale)} from the pose "
            "[control_period, action_scale]"
        ),
        "commands": (
            f"up to {ahead:g} m/s ahead, {sideways:g} m/s sideways and {turning:g} rad/s "
            "[top_speed, top_turn]"
        ),
        "gait": _gait(robot),
        "mirror": f"{'left and right are alike' if robot.mirror else 'none'} [mirror]",
        "added": ", ".join(scene.additions) or "nothing",
        "simplified": "; ".join(_simplifications(robot)),
    }


def warnings(robot: Robot) -> list[str]:
    """What a run must say too, since the real robot has to follow it."""
    own = robot.own_motors
    is_changed = own.is_servo & (robot.standing.motors.stiffness != own.stiffness)
    if not is_changed.any():
        return []
    return [
        f"{is_changed.sum()} servos have a stiffness of "
        f"{_span(robot.standing.motors.stiffness[is_changed])}, in place of the file's "
        f"{_span(own.stiffness[is_changed])}. Set the exported gains on the robot."
    ]


def _span(values: Array) -> str:
    low, high = (float(f"{each:.3g}") for each in (values.min(), values.max()))
    return f"{low:g}" if low == high else f"{low:g} to {high:g}"


def _standing(robot: Robot) -> str:
    if robot.standing.is_steady:
        return f"it stands in MuJoCo, with its trunk at {robot.height:g} m"
    return "its motors carry it, but it topples unless a policy balances it"


def _joints(robot: Robot) -> str:
    held = robot.scene.joint_names(np.delete(robot.standing.motors.joints, robot.driven).tolist())
    text = f"the policy moves {len(robot.driven)}"
    if held:
        text += f", and these are held in the pose: {', '.join(held)}"
    return f"{text} [joints]"


def _motors(robot: Robot) -> str:
    motors = robot.motors
    kinds = {"position servos" if is_servo else "torque motors" for is_servo in motors.is_servo}
    strength = "no limit"
    if np.isfinite(motors.max_torque).any():
        strength = f"{_span(motors.max_torque)} N m"
    text = (
        f"{' and '.join(sorted(kinds))} of {strength}, with stiffness {_span(motors.stiffness)} "
        f"and damping {_span(motors.damping)}"
    )
    return f"{text} [max_torque, stiffness, damping]"


def _gait(robot: Robot) -> str:
    names = np.array([robot.scene.body_name(leg.foot) for leg in robot.stance.legs])
    first, second = (" + ".join(names[robot.gait_groups == group]) for group in (0, 1))
    return f"{first} and {second} swing in turn, every {robot.gait_period:g} s [gait_period]"


def _simplifications(robot: Robot) -> list[str]:
    model = robot.scene.model
    skeleton = robot.skeleton
    is_own = model.body_rootid[model.geom_bodyid] == robot.scene.trunk
    changes = [
        f"{len(skeleton.spheres)} spheres on the soles meet the ground, in place of "
        f"{(is_own & can_collide(model)).sum()} geoms",
        f"steps of {skeleton.model.opt.timestep:g} s with 1 solver iteration, in place of "
        f"{model.opt.timestep:g} s with up to {model.opt.iterations}",
    ]
    if model.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC:
        changes.append("a pyramidal friction cone")
    left_out = {
        "degrees of freedom": model.nv - skeleton.model.nv,
        "tendons": model.ntendon,
        "equality constraints": model.neq - skeleton.model.neq,
        "actuators' lags": model.na,
        "other actuators": model.nu - len(robot.own_motors.actuators),
    }
    changes += [f"{count} {what} left out" for what, count in left_out.items() if count]
    return changes
