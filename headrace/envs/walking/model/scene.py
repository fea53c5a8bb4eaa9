"""Reads a robot's file, and adds in memory only what it lacks: a floor, a free joint, motors."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import mujoco
import numpy as np

from headrace.core.errors import BadInput
from headrace.envs.walking.model.options import Options, Unfit, matching

FREE = mujoco.mjtJoint.mjJNT_FREE
SCALAR_JOINTS = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))
ALL_BITS = 2**31 - 1  # a geom with these collides with every geom that collides at all


@dataclass(frozen=True)
class Scene:
    """The user's model, with all its collisions and its own solver."""

    spec: mujoco.MjSpec
    model: mujoco.MjModel
    trunk: int  # the body that has the robot's free joint
    floor: int  # a geom
    additions: list[str]  # in words

    @property
    def root_qpos(self) -> int:
        """Where the trunk's position begins in `qpos`. Its orientation follows."""
        return int(self.model.jnt_qposadr[self.model.body_jntadr[self.trunk]])

    @property
    def mass(self) -> float:
        """The robot's."""
        return float(self.model.body_subtreemass[self.trunk])

    @property
    def weight(self) -> float:
        return self.mass * float(np.linalg.norm(self.model.opt.gravity))

    @cached_property
    def floor_height(self) -> float:
        return float(self.posed(self.model.qpos0).geom_xpos[self.floor, 2])

    @property
    def bodies(self) -> list[int]:
        """The robot's, each after its parent."""
        return np.flatnonzero(self.model.body_rootid == self.trunk).tolist()

    @property
    def joints(self) -> list[int]:
        """The robot's hinges and slides."""
        is_own = self.model.body_rootid[self.model.jnt_bodyid] == self.trunk
        return np.flatnonzero(is_own & np.isin(self.model.jnt_type, SCALAR_JOINTS)).tolist()

    def posed(self, qpos: np.ndarray) -> mujoco.MjData:
        data = mujoco.MjData(self.model)
        data.qpos = qpos
        mujoco.mj_kinematics(self.model, data)
        mujoco.mj_comPos(self.model, data)
        return data

    def body_name(self, body: int) -> str:
        return self.model.body(body).name or f"body {body}"

    def joint_names(self, joints: list[int]) -> list[str]:
        return [self.model.joint(joint).name or f"joint {joint}" for joint in joints]


def read_scene(path: Path, options: Options) -> Scene:
    if not path.is_file():
        raise BadInput(f"env: there is no file {path}.")
    if path.suffix not in (".xml", ".urdf"):
        raise Unfit(f"MuJoCo knows a model by its suffix. Rename {path} to end in .xml or .urdf.")
    additions: list[str] = []
    with _refusals_of_mujoco(path):
        spec = mujoco.MjSpec.from_file(str(path))
        is_urdf = bool(re.search(rb"<robot[\s>]", path.read_bytes()))
        _free_the_trunk(spec, options.trunk, is_urdf, additions.append)
        if not spec.actuators:
            _add_motors(spec, options, is_urdf, additions.append)
        model = spec.compile()
        if _floor(model) is None:
            _add_floor(spec)
            additions.append("a floor")
            model = spec.compile()
    floor = _floor(model)
    assert floor is not None
    return Scene(spec, model, _trunk(model, options.trunk), floor, additions)


@contextmanager
def _refusals_of_mujoco(path: Path) -> Iterator[None]:
    try:
        yield
    except Unfit:
        raise
    except (ValueError, OSError) as error:
        cause = " ".join(str(error).removeprefix("Error: ").split())
        raise Unfit(f"MuJoCo cannot read {path}: {cause}") from None


def _free_the_trunk(
    spec: mujoco.MjSpec, name: str | None, is_urdf: bool, note: Callable[[str], None]
) -> None:
    """A URDF does not say whether its base is fixed, so there the root link is freed unasked."""
    roots = spec.worldbody.bodies
    if not roots:
        raise Unfit("the file has no body, so it is no robot. Give the file that includes it.")
    if name is None and any(joint.type == FREE for joint in spec.joints):
        return
    largest = max(roots, key=lambda body: len(body.find_all("joint")))
    if name is None and not is_urdf:
        raise Unfit(
            f"the robot has a fixed base: no body has a free joint. If it has legs, free its trunk "
            f"with --env-args trunk={largest.name or 'NAME'}."
        )
    trunk = largest
    if name is not None:
        names = [root.name for root in roots]
        trunk = roots[matching("trunk", name, names, "child of the world")[0]]
    if any(joint.type == FREE for joint in trunk.joints):
        return
    for part in [*trunk.joints, *spec.keys]:  # a keyframe would no longer fit
        spec.delete(part)
    trunk.add_freejoint()
    note(f"a free joint on {trunk.name}")


def _add_motors(
    spec: mujoco.MjSpec, options: Options, is_urdf: bool, note: Callable[[str], None]
) -> None:
    """A URDF has no actuators, and MuJoCo reads each joint's effort as its limit."""
    joints = [joint for joint in spec.joints if int(joint.type) in SCALAR_JOINTS]
    has_efforts = is_urdf and all(joint.actfrcrange.any() for joint in joints)
    if not (has_efforts or options.max_torque):
        lack = "a joint with no effort limit" if is_urdf else "no actuators"
        raise Unfit(
            f"the model has {lack}. To put a motor on every joint, give its strength in N m, as "
            "--env-args max_torque=20."
        )
    for index, joint in enumerate(joints):
        joint.name = joint.name or f"joint{index}"
        spec.add_actuator(name=joint.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    note("a torque motor on every joint")


def _floor(model: mujoco.MjModel) -> int | None:
    """The highest level plane that anything can touch."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    is_level = (model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE) & (data.geom_xmat[:, 8] > 0.9999)
    planes = np.flatnonzero(is_level & can_collide(model))
    return int(planes[data.geom_xpos[planes, 2].argmax()]) if len(planes) else None


def can_collide(model: mujoco.MjModel) -> np.ndarray:
    """A flag for each geom."""
    is_paired = np.isin(np.arange(model.ngeom), [model.pair_geom1, model.pair_geom2])
    return is_paired | ((model.geom_contype | model.geom_conaffinity) != 0)


def _add_floor(spec: mujoco.MjSpec) -> None:
    name = "headrace_floor"
    spec.add_texture(
        name=name,
        type=mujoco.mjtTexture.mjTEXTURE_2D,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
        rgb1=[0.55, 0.6, 0.65],
        rgb2=[0.45, 0.5, 0.55],
        width=64,
        height=64,
    )
    material = spec.add_material(name=name, texuniform=True, texrepeat=[4, 4])
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
    spec.worldbody.add_light(pos=[0, 0, 3], type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL)
    floor = add_ground(spec, name)
    floor.type = mujoco.mjtGeom.mjGEOM_PLANE
    floor.size = [0, 0, 0.05]
    floor.material = name


def add_ground(spec: mujoco.MjSpec, name: str) -> mujoco.MjsGeom:
    """A geom of the world, which takes none of the defaults that the file meant for the robot."""
    return spec.worldbody.add_geom(
        name=name,
        contype=ALL_BITS,
        conaffinity=ALL_BITS,
        condim=3,
        priority=0,
        group=0,
        rgba=[0.5, 0.5, 0.5, 1],
    )


def _trunk(model: mujoco.MjModel, name: str | None) -> int:
    """Of several free bodies, the one with the most joints below it."""
    if name is not None:
        names = [model.body(body).name for body in range(model.nbody)]
        return matching("trunk", name, names, "body")[0]
    free_bodies = model.jnt_bodyid[model.jnt_type == FREE]
    joint_counts = np.bincount(model.body_rootid[model.jnt_bodyid])
    trunk = int(free_bodies[joint_counts[free_bodies].argmax()])
    if joint_counts[trunk] == 1:
        largest = model.body(int(joint_counts.argmax())).name or "NAME"
        raise Unfit(
            "the robot has a fixed base: only bodies without joints are free. If it has legs, "
            f"free its trunk with --env-args trunk={largest}."
        )
    return trunk
