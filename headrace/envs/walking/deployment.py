"""What a program needs, besides the policy, to drive the robot. It goes into the ONNX file."""

from typing import Any

import numpy as np

from headrace.envs.walking.model.motors import Motors
from headrace.envs.walking.model.robot import Robot
from headrace.envs.walking.observations import layout


def deployment(robot: Robot) -> dict[str, Any]:
    """Plain values, as docs/walking.md lists them."""
    scene = robot.scene
    every_motor = robot.standing.motors
    held = np.setdiff1d(np.arange(len(every_motor.joints)), robot.driven)
    return {
        "trunk": scene.body_name(scene.trunk),
        "base_orientation": _plain(robot.upright.as_quat(scalar_first=True)),
        "standing_height": round(robot.height + robot.standing.sag, 3),
        **_joints(robot, robot.motors),
        "action_scale": _plain(robot.action_scale),
        "target_low": _plain(robot.motors.target_low),
        "target_high": _plain(robot.motors.target_high),
        "held": _joints(robot, every_motor.taking(held)),
        "gait_period": robot.gait_period,
        "command_limits": _plain(robot.top_speeds),
        "obs_layout": [[part.name, part.size] for part in layout(robot)],
    }


def _joints(robot: Robot, motors: Motors) -> dict[str, Any]:
    return {
        "joints": robot.scene.joint_names(motors.joints.tolist()),
        "default_pose": _plain(robot.angles(motors)),
        "stiffness": _plain(motors.stiffness),
        "damping": _plain(motors.damping),
        "max_torque": _plain(motors.max_torque),
    }


def _plain(values: np.ndarray) -> list[float]:
    """JSON has no infinity, so a limit that is absent is 1e9."""
    return (values.clip(-1e9, 1e9).round(6) + 0.0).tolist()
