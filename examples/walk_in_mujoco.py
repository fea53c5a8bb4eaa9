"""Drives a robot in C MuJoCo from a walking policy's ONNX file, with no JAX and no Headrace.

headrace export runs/robot --out robot.onnx    # after: headrace train --env walk:robot.xml

Then, on any machine:

pip install mujoco onnxruntime
python examples/walk_in_mujoco.py robot.onnx robot.xml --command 0.4 0 0
"""

import argparse
import json
from typing import Any

import mujoco
import numpy as np
import onnxruntime


class Controller:
    """What runs on a real robot: from the IMU and the encoders to each joint's target."""

    def __init__(self, path: str) -> None:
        self._session = onnxruntime.InferenceSession(path)
        stored = self._session.get_modelmeta().custom_metadata_map
        self.about = {name: json.loads(text) for name, text in stored.items()}
        self.to_base = rotation(np.array(self.about["base_orientation"]))
        self._action = np.zeros(len(self.about["joints"]))
        self._carry = np.zeros((1, self.about["carry_size"]), np.float32)
        self._seconds = 0.0

    def targets(self, command: np.ndarray, sensed: dict[str, np.ndarray]) -> np.ndarray:
        """Call this once each control period. `sensed` has vectors in the trunk's own frame."""
        about = self.about
        angle = 2 * np.pi * self._seconds / about["gait_period"]
        self._seconds += about["control_period"]
        parts = {
            "angular_velocity": self.to_base @ sensed["gyro"],
            "gravity": self.to_base @ sensed["down"],
            "command": command,
            "clock": command.any() * np.array([np.sin(angle), np.cos(angle)]),
            "joint_positions": sensed["positions"] - about["default_pose"],
            "joint_velocities": sensed["velocities"],
            "last_action": self._action,
        }
        obs = np.concatenate([parts[name] for name, _ in about["obs_layout"]])
        feed = {"obs": obs[None].astype(np.float32)}
        if about["carry_size"]:
            actions, self._carry = self._session.run(None, feed | {"carry": self._carry})
        else:
            (actions,) = self._session.run(None, feed)
        self._action = actions[0]
        targets = about["default_pose"] + about["action_scale"] * self._action
        return targets.clip(about["target_low"], about["target_high"])


def rotation(quaternion: np.ndarray) -> np.ndarray:
    matrix = np.zeros(9)
    mujoco.mju_quat2Mat(matrix, quaternion)
    return matrix.reshape(3, 3)


def load_model(path: str, about: dict[str, Any]) -> mujoco.MjModel:
    """The robot on a floor, with a servo that has the exported gains on each joint."""
    spec = mujoco.MjSpec.from_file(path)
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    for part in [*spec.keys, *spec.actuators]:
        spec.delete(part)
    if not any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in spec.joints):
        spec.body(about["trunk"]).add_freejoint()
    if not any(geom.type == mujoco.mjtGeom.mjGEOM_PLANE for geom in spec.geoms):
        grip = {"contype": 0xFFFF, "conaffinity": 0xFFFF, "condim": 3}
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], **grip)
    for group in (about, about["held"]):
        gains = zip(group["stiffness"], group["damping"], group["max_torque"], strict=True)
        for joint, (stiffness, damping, torque) in zip(group["joints"], gains, strict=True):
            servo = spec.add_actuator(target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            servo.set_to_position(kp=stiffness, kv=damping)
            servo.gear[0] = 1
            servo.ctrllimited = False
            servo.forcelimited = True
            servo.forcerange = [-torque, torque]
    return spec.compile()


def walk(policy: str, robot: str, command: np.ndarray, seconds: float) -> np.ndarray:
    """The mean speeds that the robot reached: ahead, to the left, and turning."""
    controller = Controller(policy)
    about = controller.about
    model = load_model(robot, about)
    data = mujoco.MjData(model)
    joints = model.actuator_trnid[:, 0]
    driven = slice(len(about["joints"]))
    places = model.jnt_qposadr[joints]
    trunk = data.joint(model.body_jntadr[model.body_rootid[model.jnt_bodyid[joints[0]]]])
    trunk.qpos[2:] = [about["standing_height"], *about["base_orientation"]]
    data.qpos[places] = data.ctrl = about["default_pose"] + about["held"]["default_pose"]

    speeds = []
    while data.time < seconds:
        to_trunk = rotation(trunk.qpos[3:]).T
        sensed = {
            "gyro": trunk.qvel[3:],
            "down": to_trunk @ [0, 0, -1],
            "positions": data.qpos[places[driven]],
            "velocities": data.qvel[model.jnt_dofadr[joints[driven]]],
        }
        if (controller.to_base @ sensed["down"])[2] > -0.5:
            raise SystemExit(f"It fell after {data.time:.1f} s.")
        ahead, left, _ = controller.to_base @ to_trunk @ trunk.qvel[:3]
        speeds.append([ahead, left, (controller.to_base @ sensed["gyro"])[2]])
        data.ctrl[driven] = controller.targets(command, sensed)
        mujoco.mj_step(model, data, round(about["control_period"] / model.opt.timestep))
    return np.mean(speeds, axis=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Drive a robot from its exported policy.")
    parser.add_argument("policy", help="an ONNX file from `headrace export`")
    parser.add_argument("robot", help="the MJCF or URDF file that it was trained on")
    parser.add_argument("--command", type=float, nargs=3, default=[0.3, 0, 0])
    parser.add_argument("--seconds", type=float, default=10)
    options = parser.parse_args()
    reached = walk(options.policy, options.robot, np.array(options.command), options.seconds)
    print("It reached {:.2f} m/s ahead, {:.2f} m/s to the left and {:.2f} rad/s.".format(*reached))
