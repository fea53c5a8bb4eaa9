"""Builds the model that training steps: legs and soles, with all else fixed to the trunk."""

from typing import NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from headrace.envs.walking.model.hulls import Array, Hull
from headrace.envs.walking.model.legs import Leg, lineage
from headrace.envs.walking.model.motors import Motors, passive_damping
from headrace.envs.walking.model.options import Unfit
from headrace.envs.walking.model.scene import FREE, Scene

_QPOS_WIDTHS = (7, 4, 1, 1)  # by `mjtJoint`
_DOF_WIDTHS = (6, 3, 1, 1)
_COPIED = {
    "pos": "jnt_pos",
    "axis": "jnt_axis",
    "range": "jnt_range",
    "margin": "jnt_margin",
    "solref_limit": "jnt_solref",
    "solimp_limit": "jnt_solimp",
}


class Skeleton(NamedTuple):
    """It has no actuators, since the task applies the motors' torques."""

    model: mujoco.MjModel
    joints: list[int]  # the scene's that it has, in its own order
    places: NDArray[np.int_]  # where each element of its `qpos` is in the scene's
    dofs: NDArray[np.int_]  # likewise for `qvel`
    spheres: NDArray[np.int_]  # the soles' geoms, foot by foot
    foot_of_sphere: NDArray[np.int_]


def moving_joints(scene: Scene, legs: list[Leg], held: set[int]) -> list[int]:
    """The free joint, and all but the `held` in each branch of the trunk that ends in a foot."""
    model = scene.model

    def branch(body: int) -> int:
        links = [model.body_weldid[each] for each in lineage(model, body)]
        return next((link for link in links if link != scene.trunk), scene.trunk)

    branches = {scene.trunk, *(branch(leg.foot) for leg in legs)}
    joints = np.flatnonzero(np.isin(model.jnt_bodyid, scene.bodies)).tolist()
    return [
        each for each in joints if branch(model.jnt_bodyid[each]) in branches and each not in held
    ]


def build_skeleton(
    scene: Scene,
    qpos: Array,
    joints: list[int],
    soles: dict[int, Hull],
    motors: Motors,
    timestep: float,
) -> Skeleton:
    """`qpos` is the standing pose, in which the joints that are left out stay.

    Each foot has a ground of its own, a mocap plane that the task may move to follow a terrain.
    """
    model = scene.model
    places = _spans(model.jnt_qposadr[joints], np.take(_QPOS_WIDTHS, model.jnt_type[joints]))
    dofs = _spans(model.jnt_dofadr[joints], np.take(_DOF_WIDTHS, model.jnt_type[joints]))
    spec = mujoco.MjSpec()
    spec.compiler.degree = False
    spec.compiler.fusestatic = True
    _set_options(spec.option, model, timestep)
    drawn = qpos.copy()
    drawn[places] = model.qpos0[places]
    bodies = _add_bodies(spec, scene, scene.posed(drawn))
    damping = passive_damping(model, motors)
    armature = _armature(model, motors, damping, timestep)
    for joint in joints:
        _add_joint(bodies[model.jnt_bodyid[joint]], model, joint, damping, armature)
    _add_equalities(spec, scene, joints)
    names = []
    for foot, spheres in soles.items():
        names += _add_sole(spec, bodies[foot], spheres, _contact(scene, qpos, foot))
    compiled = spec.compile()
    return Skeleton(
        model=compiled,
        joints=joints,
        places=places,
        dofs=dofs,
        spheres=np.array([compiled.geom(name).id for name in names], int),
        foot_of_sphere=np.array([n for n, each in enumerate(soles.values()) for _ in each.radii]),
    )


def _spans(starts: NDArray[np.int_], widths: NDArray[np.int_]) -> NDArray[np.int_]:
    return np.concatenate([start + np.arange(n) for start, n in zip(starts, widths, strict=True)])


def _set_options(option: mujoco.MjOption, model: mujoco.MjModel, timestep: float) -> None:
    """One Newton step from the last solution is enough for so few contacts."""
    option.timestep = timestep
    option.gravity = model.opt.gravity
    option.iterations = 1
    option.ls_iterations = 5
    option.jacobian = mujoco.mjtJacobian.mjJAC_DENSE
    option.disableflags = int(mujoco.mjtDisableBit.mjDSBL_EULERDAMP)


def _armature(model: mujoco.MjModel, motors: Motors, passive: Array, timestep: float) -> Array:
    """An implicit step adds the damping, times the step, to the inertia.

    Adding it beforehand keeps stiff servos as stable, and saves factoring a second matrix.
    """
    armature = model.dof_armature + timestep * passive
    added = timestep * motors.damping + timestep**2 * motors.stiffness / 4
    armature[model.jnt_dofadr[motors.joints]] += added
    return armature


def _add_bodies(
    spec: mujoco.MjSpec, scene: Scene, drawn: mujoco.MjData
) -> dict[int, mujoco.MjsBody]:
    model = scene.model
    bodies = {0: spec.worldbody}
    for body in scene.bodies:
        parent = model.body_parentid[body]
        unturn = np.zeros(4)
        quat = np.zeros(4)
        mujoco.mju_negQuat(unturn, drawn.xquat[parent])
        mujoco.mju_mulQuat(quat, unturn, drawn.xquat[body])
        offset = (drawn.xpos[body] - drawn.xpos[parent]) @ drawn.xmat[parent].reshape(3, 3)
        bodies[body] = bodies[parent].add_body(
            name=f"body{body}",
            pos=offset.round(9),  # an exact 0 costs nothing on lanes
            quat=quat.round(9),
            mass=model.body_mass[body],
            ipos=model.body_ipos[body],
            iquat=model.body_iquat[body],
            inertia=model.body_inertia[body],
            explicitinertial=True,
        )
    return bodies


def _add_joint(
    body: mujoco.MjsBody, model: mujoco.MjModel, joint: int, damping: Array, armature: Array
) -> None:
    if model.jnt_type[joint] == FREE:
        body.add_freejoint()
        return
    dof = model.jnt_dofadr[joint]
    place = model.jnt_qposadr[joint]
    is_ball = model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_BALL
    body.add_joint(
        name=f"joint{joint}",
        type=model.jnt_type[joint],
        limited=int(model.jnt_limited[joint]),
        ref=0 if is_ball else model.qpos0[place],
        springref=0 if is_ball else model.qpos_spring[place],
        stiffness=model.jnt_stiffness[joint],
        damping=damping[dof],
        armature=armature[dof],
        frictionloss=model.dof_frictionloss[dof],
        **{name: getattr(model, field)[joint] for name, field in _COPIED.items()},
    )


def _add_equalities(spec: mujoco.MjSpec, scene: Scene, joints: list[int]) -> None:
    """Those that couple the legs' joints, or close a chain of their links."""
    model = scene.model
    links = set(model.jnt_bodyid[joints[1:]])
    for index in np.flatnonzero(model.eq_active0):
        ends = np.array([model.eq_obj1id[index], model.eq_obj2id[index]])
        kind = mujoco.mjtEq(model.eq_type[index])
        data = model.eq_data[index].copy()
        if kind == mujoco.mjtEq.mjEQ_JOINT:
            if not set(ends) <= {*joints, -1}:
                continue
            names = [f"joint{end}" if end >= 0 else "" for end in ends]
        elif kind in (mujoco.mjtEq.mjEQ_CONNECT, mujoco.mjtEq.mjEQ_WELD):
            if model.eq_objtype[index] == mujoco.mjtObj.mjOBJ_SITE:
                data[:3] = model.site_pos[ends[0]]
                ends = model.site_bodyid[ends]
            is_own = np.isin(ends, scene.bodies)
            if is_own.sum() == 1:
                raise Unfit(
                    "the robot has a fixed base: an equality constraint ties it to the world. Take "
                    'that out of the file, or give it active="false".'
                )
            if not links & set(model.body_weldid[ends]):
                continue
            names = [f"body{end}" for end in ends]
        else:
            continue
        spec.add_equality(
            type=kind,
            objtype=mujoco.mjtObj.mjOBJ_BODY,
            name1=names[0],
            name2=names[1],
            data=data,
            solref=model.eq_solref[index],
            solimp=model.eq_solimp[index],
        )


def _contact(scene: Scene, qpos: Array, foot: int) -> dict[str, Array | float]:
    """The parameters that MuJoCo gives this foot's contact with the scene's floor."""
    model = scene.model
    data = scene.posed(qpos)
    for _ in range(50):
        mujoco.mj_fwdPosition(model, data)
        for contact in sorted(data.contact, key=lambda each: each.dist):
            links = model.body_weldid[model.geom_bodyid[contact.geom]]
            if scene.floor in contact.geom and foot in links and contact.dim > 1:
                return {
                    "friction": contact.friction.copy(),
                    "solref": contact.solref.copy(),
                    "solimp": contact.solimp.copy(),
                    "margin": contact.includemargin,
                }
        data.qpos[scene.root_qpos + 2] -= 0.002
    raise Unfit(
        f"the foot {scene.body_name(foot)} gets no grip on the floor. See to their contype, "
        "conaffinity and condim in the file, or name other feet with --env-args feet=."
    )


def _add_sole(
    spec: mujoco.MjSpec, body: mujoco.MjsBody, spheres: Hull, contact: dict[str, Array | float]
) -> list[str]:
    ground = spec.worldbody.add_body(name=f"{body.name}_ground", mocap=True)
    unpaired = {"contype": 0, "conaffinity": 0}
    ground.add_geom(name=ground.name, type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], **unpaired)
    names = [f"{body.name}_sole{index}" for index in range(len(spheres.radii))]
    for name, centre, radius in zip(names, spheres.centres, spheres.radii, strict=True):
        body.add_geom(name=name, pos=centre.round(5), size=[round(radius, 5), 0, 0], **unpaired)
        spec.add_pair(geomname1=ground.name, geomname2=name, condim=3, **contact)
    return names
