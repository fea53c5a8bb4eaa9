"""What the rest of Headrace asks of a walking task, apart from what it asks of any env."""

import sys
from typing import TYPE_CHECKING, Any

from headrace.envs.sources.base import RawEnv
from headrace.envs.tasks.env_layers import layers_of

if TYPE_CHECKING:
    from headrace.envs.walking.model.robot import Robot
    from headrace.envs.walking.task import Walk


def inside(env: RawEnv) -> "Walk | None":
    """The env itself, or the one in its wrappers, that is a walking task."""
    module = sys.modules.get("headrace.envs.walking.task")  # an env of its kind has imported it
    if module is None:
        return None
    return next((layer for layer in layers_of(env) if isinstance(layer, module.Walk)), None)


def robot_of(walker: "Walk") -> "Robot":
    return walker._robot


def findings(walker: "Walk") -> dict[str, str]:
    from headrace.envs.walking.model import findings

    return findings.findings(walker._robot)


def warnings(walker: "Walk") -> list[str]:
    from headrace.envs.walking.model import findings

    return findings.warnings(walker._robot)


def deployment(walker: "Walk") -> dict[str, Any]:
    from headrace.envs.walking import deployment

    return deployment.deployment(walker._robot)


def move_to_mujoco(walker: "Walk") -> None:
    """From now on it steps the model as its file has it, in C MuJoCo, unvaried and not pushed."""
    from headrace.envs.walking.c_physics import CPhysics

    walker._c_physics = CPhysics(walker._robot, walker.mj_model)
