"""Robots' files for the walking task's tests, most of them edits of the examples'."""

from pathlib import Path

from headrace.envs.walking.model.options import Options
from headrace.envs.walking.model.robot import derive_robot
from tests.paths import EXAMPLES

PUP = EXAMPLES / "robots" / "pup.xml"
HEXAPOD = EXAMPLES / "robots" / "hexapod.xml"
SHINS = ["front_left_shin", "front_right_shin", "hind_left_shin", "hind_right_shin"]


def derive(path, **keywords):
    return derive_robot(Path(path), Options.parse(keywords))


def feet(robot):
    return [robot.scene.body_name(leg.foot) for leg in robot.stance.legs]


def edited(folder, *changes, source=PUP):
    """A copy of the source in which each `(old, new)` is replaced."""
    text = source.read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    path = folder / "robot.xml"
    path.write_text(text)
    return path


def biped_urdf(folder, effort=30):
    """Flat feet on straight legs of five joints, and a neck. Its y axis is ahead."""

    def link(name, mass, size, centre):
        origin = f'<origin xyz="{centre}"/>'
        inertia = '<inertia ixx="0.004" iyy="0.004" izz="0.004" ixy="0" ixz="0" iyz="0"/>'
        return (
            f'<link name="{name}"><inertial>{origin}<mass value="{mass}"/>{inertia}</inertial>'
            f'<collision>{origin}<geometry><box size="{size}"/></geometry></collision></link>'
        )

    def joint(child, parent, place, axis, low, high):
        return (
            f'<joint name="{child}_joint" type="revolute"><parent link="{parent}"/>'
            f'<child link="{child}"/><origin xyz="{place}"/><axis xyz="{axis}"/>'
            f'<limit lower="{low}" upper="{high}" effort="{effort}" velocity="10"/></joint>'
        )

    small = "0.01 0.01 0.01"
    parts = [link("torso", 4, "0.2 0.1 0.1", "0 0 0.1"), link("head", 0.3, small, "0 0 0")]
    parts.append(joint("head", "torso", "0 0 0.2", "0 0 1", -1, 1))
    for side, x in (("left", -0.08), ("right", 0.08)):
        hip, thigh, shin, ankle, foot = (
            f"{side}_{name}" for name in ("hip", "thigh", "shin", "ankle", "foot")
        )
        parts += [
            link(hip, 0.3, small, "0 0 0"),
            link(thigh, 0.6, "0.04 0.04 0.1", "0 0 -0.1"),
            link(shin, 0.4, "0.03 0.03 0.1", "0 0 -0.1"),
            link(ankle, 0.1, small, "0 0 0"),
            link(foot, 0.2, "0.06 0.16 0.02", "0 0.02 -0.03"),
            joint(hip, "torso", f"{x} 0 0", "0 1 0", -0.6, 0.6),
            joint(thigh, hip, "0 0 0", "1 0 0", -1.5, 1.5),
            joint(shin, thigh, "0 0 -0.2", "1 0 0", -2.2, 0),
            joint(ankle, shin, "0 0 -0.2", "1 0 0", -0.9, 0.9),
            joint(foot, ankle, "0 0 0", "0 1 0", -0.6, 0.6),
        ]
    path = folder / "biped.urdf"
    path.write_text(f'<robot name="biped">{"".join(parts)}</robot>')
    return path
