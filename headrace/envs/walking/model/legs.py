"""Finds a robot's feet, and the joints that lead to each."""

from typing import NamedTuple

import mujoco
import numpy as np

from headrace.envs.walking.model.hulls import Array, Hull
from headrace.envs.walking.model.options import Unfit, matching
from headrace.envs.walking.model.scene import Scene

_NAME_THEM = 'Name them with --env-args \'feet=["left_foot","right_foot"]\'.'
_SAMPLES = 400
_FREE_SWING = np.pi / 2  # either way, of a joint that has no limits
# As shares of how far the lowest limb reaches below its own first joint.
_LEVEL = 0.2
_CLEARANCE = 0.25


class Leg(NamedTuple):
    foot: int  # a link
    hull: Hull  # the foot's
    joints: list[int]  # the hinges and slides that move no other foot, from the hip down

    def bottom(self, data: mujoco.MjData) -> Array:
        return self.hull.bottom(data, self.foot)

    def hip(self, data: mujoco.MjData) -> Array:
        return data.xanchor[self.joints[0]]

    def depth(self, data: mujoco.MjData) -> float:
        """How far the foot's lowest point is below the hip."""
        return float(self.hip(data)[2] - self.bottom(data)[2])


def lineage(model: mujoco.MjModel, body: int) -> list[int]:
    """The bodies from a root down to this one."""
    bodies = [body]
    while model.body_parentid[bodies[0]]:
        bodies.insert(0, int(model.body_parentid[bodies[0]]))
    return bodies


def joint_bounds(scene: Scene, joints: list[int]) -> tuple[Array, Array]:
    """The lowest and the highest positions to try."""
    model = scene.model
    rest = model.qpos0[model.jnt_qposadr[joints]]
    is_limited = model.jnt_limited[joints].astype(bool)
    low = np.where(is_limited, model.jnt_range[joints, 0], rest - _FREE_SWING)
    high = np.where(is_limited, model.jnt_range[joints, 1], rest + _FREE_SWING)
    return low, high


def random_poses(scene: Scene, qpos: Array, joints: list[int]) -> list[Array]:
    """The same on every call."""
    poses = np.tile(qpos, (_SAMPLES, 1))
    low, high = joint_bounds(scene, joints)
    places = scene.model.jnt_qposadr[joints]
    poses[:, places] = np.random.default_rng(0).uniform(low, high, (_SAMPLES, len(joints)))
    return list(poses)


def deepest_reach(scene: Scene, legs: list[Leg], qpos: Array) -> Array:
    """How far below its hip each leg can reach."""
    data = scene.posed(qpos)
    depths = []
    for data.qpos[:] in random_poses(scene, qpos, [joint for leg in legs for joint in leg.joints]):
        mujoco.mj_kinematics(scene.model, data)
        depths.append([leg.depth(data) for leg in legs])
    return np.max(depths, axis=0)


def named_legs(scene: Scene, hulls: dict[int, Hull], patterns: list[str]) -> list[Leg]:
    """The feet may be named as bodies, as geoms or as sites."""
    model = scene.model
    parts = [(model.body(body).name, body) for body in range(model.nbody)]
    parts += [(model.geom(geom).name, body) for geom, body in enumerate(model.geom_bodyid)]
    parts += [(model.site(site).name, body) for site, body in enumerate(model.site_bodyid)]
    parts = [(name, body) for name, body in parts if name and body in scene.bodies]
    feet = set()
    for pattern in patterns:
        for index in matching("feet", pattern, [name for name, _ in parts], "body, geom or site"):
            feet.add(int(model.body_weldid[parts[index][1]]))
    for foot in feet - hulls.keys():
        raise Unfit(f"feet: {scene.body_name(foot)} has no geom that collides. Give it one.")
    legs = _legs(scene, hulls, sorted(feet))
    if len(legs) < max(2, len(feet)):
        raise Unfit("feet: name two or more, each at the end of joints of its own.")
    return legs


def find_legs(scene: Scene, hulls: dict[int, Hull], qpos: Array) -> list[Leg]:
    """The limbs that the robot would stand on in this pose, or else those that reach lowest."""
    if not hulls:
        raise Unfit(
            "no feet were found, because none of the robot's geoms collides. Give the scene that "
            "has its contact pairs, or give each foot a geom whose contype is not 0."
        )
    above_others = {body for link in hulls for body in lineage(scene.model, link)[:-1]}
    limbs = _legs(scene, hulls, sorted(hulls.keys() - above_others - {scene.trunk}))
    if len(limbs) < 2:
        raise Unfit(
            f"no feet were found: fewer than two limbs have a geom that collides. {_NAME_THEM}"
        )
    data = scene.posed(qpos)
    reaches = deepest_reach(scene, limbs, qpos)
    heights = np.array([limb.bottom(data)[2] for limb in limbs])
    lowest = heights.argmin()
    if limbs[lowest].depth(data) < _CLEARANCE * reaches[lowest]:  # it lies on its belly
        heights = np.array([limb.hip(data)[2] for limb in limbs]) - reaches
        lowest = heights.argmin()
    is_foot = heights < heights[lowest] + _LEVEL * reaches[lowest]
    feet = [limb.foot for limb, touches in zip(limbs, is_foot, strict=True) if touches]
    belly = hulls[scene.trunk].bottom(data, scene.trunk)[2] if scene.trunk in hulls else np.inf
    if len(feet) < 2 or min(heights[lowest], limbs[lowest].hip(data)[2] - reaches[lowest]) > belly:
        raise Unfit(f"no feet were found: no two limbs reach the ground together. {_NAME_THEM}")
    return _legs(scene, hulls, feet)


def _legs(scene: Scene, hulls: dict[int, Hull], feet: list[int]) -> list[Leg]:
    """A foot that has no joint to itself is left out."""
    lineages = [lineage(scene.model, foot) for foot in feet]
    legs = []
    for foot, bodies in zip(feet, lineages, strict=True):
        own = [body for body in bodies if sum(body in other for other in lineages) == 1]
        joints = [joint for joint in scene.joints if scene.model.jnt_bodyid[joint] in own]
        if joints:
            legs.append(Leg(foot, hulls[foot], joints))
    return legs
