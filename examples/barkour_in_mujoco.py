"""Drives an exported Barkour policy in C MuJoCo, with no JAX and no Headrace.

headrace train --env barkour_joystick --algo ppo --out runs/barkour
headrace export runs/barkour --out barkour.onnx

Then, on any machine:

pip install mujoco onnxruntime
pip install --no-deps mujoco-mjx    # for the model alone: its dependencies include JAX
python examples/barkour_in_mujoco.py barkour.onnx --command 0.6 0 0
"""

import argparse
import json
from importlib.metadata import distribution

import mujoco
import numpy as np
import onnxruntime

MODEL = "mujoco/mjx/test_data/barkour_v0/assets/barkour_v0_mjx.xml"
TIMESTEP = 0.004
REACH = 0.4  # radians from the standing pose at an action of 1


class Barkour:
    """The robot on a flat floor."""

    def __init__(self) -> None:
        # Importing mujoco.mjx would import JAX, so its files are found through its metadata.
        spec = mujoco.MjSpec.from_file(str(distribution("mujoco-mjx").locate_file(MODEL)))
        spec.option.timestep = TIMESTEP
        floor = spec.geom("hfield_floor")
        floor.type = mujoco.mjtGeom.mjGEOM_PLANE
        floor.hfieldname = ""
        floor.size = [0, 0, 0.05]
        self.model = spec.compile()
        self.data = mujoco.MjData(self.model)
        self.standing = self.model.key("standing")
        self.last_action = np.zeros(self.model.nu)
        mujoco.mj_resetDataKeyframe(self.model, self.data, self.standing.id)
        mujoco.mj_forward(self.model, self.data)

    def in_body_frame(self, vector: np.ndarray) -> np.ndarray:
        rotation = np.empty(9)
        mujoco.mju_quat2Mat(rotation, self.data.qpos[3:7])
        return vector @ rotation.reshape(3, 3)

    def down(self) -> np.ndarray:
        """The direction of gravity, as the robot feels it."""
        return self.in_body_frame(np.array([0.0, 0.0, -1.0]))

    def speeds(self) -> np.ndarray:
        """Forward and sideways in m/s, and turning in rad/s, as in a command."""
        return np.append(self.in_body_frame(self.data.qvel[:3])[:2], self.data.qvel[5])

    def observe(self, command: np.ndarray) -> np.ndarray:
        spin = self.data.qvel[3:6]
        joint_speeds = self.data.qvel[6:]
        angles = self.data.qpos[7:] - self.standing.qpos[7:]
        parts = [spin, self.down(), command, angles, joint_speeds, self.last_action]
        return np.concatenate(parts, dtype=np.float32)

    def step(self, action: np.ndarray, seconds: float) -> None:
        self.data.ctrl[:] = self.standing.ctrl + REACH * action
        self.last_action = action
        mujoco.mj_step(self.model, self.data, round(seconds / TIMESTEP))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("policy", help="the file that `headrace export` wrote")
    speeds = ("FORWARD", "SIDEWAYS", "TURNING")
    parser.add_argument("--command", nargs=3, type=float, default=[0.6, 0, 0], metavar=speeds)
    parser.add_argument("--seconds", type=float, default=10.0)
    options = parser.parse_args()

    policy = onnxruntime.InferenceSession(options.policy, providers=["CPUExecutionProvider"])
    metadata = {k: json.loads(v) for k, v in policy.get_modelmeta().custom_metadata_map.items()}
    if (metadata["env"], metadata["obs_shape"]) != ("barkour_joystick", [45]):
        parser.error("the policy must come from barkour_joystick, trained without sensors=true")
    robot = Barkour()
    period = metadata["control_period"]
    command = np.array(options.command)
    reached = []
    for _ in range(max(1, round(options.seconds / period))):
        (actions,) = policy.run(["action"], {"obs": robot.observe(command)[None]})
        robot.step(actions[0], period)
        reached.append(robot.speeds())
        if robot.down()[2] > -0.5 or robot.data.qpos[2] < 0.1:
            raise SystemExit(f"It fell after {robot.data.time:.1f} s.")

    print(f"It stayed up for {robot.data.time:.1f} s.")
    steady = np.mean(reached[len(reached) // 5 :], axis=0)  # once it is up to speed
    for name, wanted, got in zip(speeds, command, steady, strict=True):
        print(f"{name.lower():9} commanded {wanted:5.2f}, reached {got:5.2f}")


if __name__ == "__main__":
    main()
