"""What is found in a robot's file, and which files and keywords are refused."""

import re

import mujoco
import numpy as np
import pytest

from headrace import BadInput
from headrace.envs.robots.menagerie import wheel_folders
from headrace.envs.walking.model.files import files_of
from headrace.envs.walking.model.findings import findings, warnings
from tests.envs.walking.robots import HEXAPOD, PUP, SHINS, biped_urdf, derive, edited, feet

KEYFRAME = "<keyframe>{}</keyframe></mujoco>"
ACTUATORS = re.search("<actuator>.*</actuator>", PUP.read_text(), re.DOTALL)[0]


def key(name, pitch, knee):
    return f'<key name="{name}" qpos="0 0 1 1 0 0 0 {f"0 {pitch} {knee} " * 4}"/>'


def angles(robot):
    return robot.stance.qpos[robot.scene.model.jnt_qposadr[robot.motors.joints]]


@pytest.fixture(scope="module")
def pup():
    return derive(PUP)


def test_straight_legs_are_bent_with_each_foot_under_its_hip(pup):
    assert feet(pup) == SHINS
    roll, pitch, knee = angles(pup).reshape(4, 3).T
    np.testing.assert_allclose(roll, 0, atol=1e-3)
    np.testing.assert_allclose(knee, -2 * pitch, atol=0.02)  # since thigh and shin are as long
    assert 1 < -knee[0] < 2
    assert pup.standing.is_steady


def test_a_quadruped_trots_and_a_hexapod_walks_on_tripods(pup):
    assert pup.gait_groups.tolist() in ([0, 1, 1, 0], [1, 0, 0, 1])
    assert derive(HEXAPOD).gait_groups.tolist() in ([0, 1, 0, 1, 0, 1], [1, 0, 1, 0, 1, 0])


def test_a_robot_that_is_drawn_flat_is_stood_up_on_its_torque_motors():
    robot = derive(HEXAPOD)
    assert robot.height > 0.1
    assert not robot.motors.is_servo.any()
    assert (robot.motors.max_torque == 1.5).all()  # its gear times its range


def test_the_mirror_swaps_sides_and_reverses_the_rolls(pup):
    swapped = pup.mirror.joints(np.arange(1.0, 13))
    assert swapped.tolist() == [-4, 5, 6, -1, 2, 3, -10, 11, 12, -7, 8, 9]


def test_a_lopsided_robot_has_no_mirror(tmp_path):
    moved = ('"front_left_hip" pos="0.075', '"front_left_hip" pos="0.05')
    assert derive(edited(tmp_path, moved)).mirror is None


def test_the_keyframe_that_stands_is_taken_and_set_on_the_floor(tmp_path):
    keys = key("folded", 1.3, -2.6) + key("home", 0.6, -1.2)
    robot = derive(edited(tmp_path, ("</mujoco>", KEYFRAME.format(keys))))
    assert angles(robot)[:3].tolist() == [0, 0.6, -1.2]
    assert robot.stance.qpos[2] == pytest.approx(0.16 * np.cos(0.6) + 0.008)


def test_a_scenes_floor_is_kept_and_its_other_objects_are_left_out(tmp_path):
    scene = tmp_path / "scene.xml"
    scene.write_text(
        '<mujoco><worldbody><geom type="plane" size="0 0 1" pos="0 0 -1" friction="2"/>'
        '<body pos="3 0 0"><freejoint/><geom size="0.1"/></body></worldbody>'
        f'<include file="{PUP}"/></mujoco>'
    )
    robot = derive(scene)
    assert robot.scene.additions == []
    assert robot.skeleton.places.tolist() == list(range(7, 26))
    assert robot.stance.qpos[9] == pytest.approx(-1 + robot.height, abs=0.01)
    assert (robot.skeleton.model.pair_friction[:, 0] == 2).all()


def test_a_mesh_foot_becomes_a_sphere_as_low_and_its_files_are_listed(tmp_path):
    points = np.random.default_rng(0).normal(size=(300, 3))
    points *= 0.01 / np.linalg.norm(points, axis=1, keepdims=True)
    (tmp_path / "meshes").mkdir()
    (tmp_path / "meshes" / "toe.obj").write_text("".join(f"v {x} {y} {z}\n" for x, y, z in points))
    (tmp_path / "meshes" / "unused.obj").write_text("")
    (tmp_path / "mjcf").mkdir()
    assets = '<compiler meshdir="../meshes"/><asset><mesh file="toe.obj"/></asset><worldbody>'
    toe = '<geom class="shin"/><geom type="mesh" mesh="toe" pos="0 0 -0.085"/>'
    path = edited(tmp_path / "mjcf", ("<worldbody>", assets), ('<geom class="shin"/>', toe))
    sole = derive(path).soles[0]
    np.testing.assert_allclose(sole.centres, [[0, 0, -0.085]], atol=0.002)
    np.testing.assert_allclose(sole.radii, [0.01], atol=0.002)
    assert files_of(path) == {path, tmp_path / "meshes" / "toe.obj"}


def test_a_urdf_gets_a_free_trunk_motors_bent_knees_and_its_own_forward(tmp_path):
    path = biped_urdf(tmp_path)
    text = path.read_text()
    robot = derive(path)
    assert feet(robot) == ["left_foot", "right_foot"]
    assert robot.forward == "y"
    assert [len(sole.radii) for sole in robot.soles] == [4, 4]
    assert (robot.motors.max_torque == 30).all()
    assert angles(robot)[2] < -0.4
    assert robot.standing.is_steady
    assert "held in the pose: head_joint" in findings(robot)["joints"]
    assert path.read_text() == text


def test_the_skeleton_has_the_robots_mass_and_puts_its_feet_in_the_same_places(tmp_path):
    robot = derive(biped_urdf(tmp_path), pose={"head_joint": 0.5})
    skeleton = robot.skeleton
    data = mujoco.MjData(skeleton.model)
    data.qpos = robot.stance.qpos[skeleton.places]
    mujoco.mj_forward(skeleton.model, data)
    whole = robot.scene.posed(robot.stance.qpos)
    assert skeleton.model.nv == robot.scene.model.nv - 1
    assert skeleton.model.body_mass.sum() == pytest.approx(robot.scene.mass)
    np.testing.assert_allclose(data.subtree_com[1], whole.subtree_com[1], atol=1e-6)
    bottoms = data.geom_xpos[skeleton.spheres, 2] - skeleton.model.geom_size[skeleton.spheres, 0]
    np.testing.assert_allclose(bottoms, 0, atol=1e-4)


def test_a_urdf_with_another_tools_undeclared_tags_is_read_as_mujoco_reads_it(tmp_path):
    path = biped_urdf(tmp_path)
    path.write_text(path.read_text().replace("</robot>", "<drake:note/></robot>"))
    assert len(feet(derive(path))) == 2


def test_servos_that_are_too_soft_get_new_gains_and_a_warning(tmp_path):
    robot = derive(edited(tmp_path, ('kp="5"', 'kp="0.05"')))
    assert robot.standing.is_steady
    assert re.match("12 servos .* in place of the file's 0.05", warnings(robot)[0])


def test_keywords_go_over_the_guesses():
    robot = derive(
        PUP,
        feet=["*_shin"],
        forward="-x",
        pose={"*_pitch": 0.5, "*_knee": -1.0},
        joints=["*_pitch", "*_knee"],
        stiffness={"*": 4, "*_knee": 6},
        control_period=0.01,
        top_speed=0.3,
        mirror=False,
        **{"action_scale.hind_*": 0.2},
    )
    assert angles(robot).tolist() == [0.5, -1.0] * 4
    assert robot.motors.stiffness.tolist() == [4, 6] * 4
    assert robot.action_scale[4:].tolist() == [0.2] * 4
    np.testing.assert_allclose(robot.upright.apply([-1, 0, 0]), [1, 0, 0], atol=1e-6)
    assert (robot.control_period, robot.top_speeds[0], robot.mirror) == (0.01, 0.3, None)


@pytest.mark.parametrize(
    ("change", "message", "cure"),
    [
        (("<freejoint/>", ""), "fixed base.*trunk=body", {"trunk": "body"}),
        ((ACTUATORS, ""), "no actuators.*max_torque=", {"max_torque": 1}),
        (('"-1 1"', '"-0.03 0.03"'), "too weak.*knee must hold.*max_torque=", {"max_torque": 1}),
    ],
)
def test_a_refusal_names_the_cause_and_a_keyword_that_cures_it(tmp_path, change, message, cure):
    path = edited(tmp_path, change)
    with pytest.raises(BadInput, match=f"^env: .*{message}"):
        derive(path)
    assert derive(path, **cure).standing.is_steady


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("<default>\n", '<default><geom contype="0" conaffinity="0"/>'), "no feet were found"),
        (("0.095 0.035 0.02", "0.095 0.035 0.2"), "no feet were found.*feet="),
        (("<position joint", "<velocity joint"), "velocity servo"),
        (("<worldbody>", "<worldbody"), "MuJoCo cannot read"),
        (("<worldbody>", '<include file="gone.xml"/><worldbody>'), "cannot read.*gone.xml"),
        (("<actuator>", '<equality><weld body1="body"/></equality><actuator>'), "fixed base"),
        (("<worldbody>", '<option gravity="0 0 0"/><worldbody>'), "gravity"),
    ],
)
def test_a_model_that_cannot_walk_is_refused_with_its_cause(tmp_path, change, message):
    with pytest.raises(BadInput, match=message):
        derive(edited(tmp_path, change))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"stifness": 1}, "Did you mean 'stiffness'"),
        ({"stiffness": 0}, "stiffness: 0 is not allowed. Give a number above 0"),
        ({"top_speed": "fast"}, "top_speed: 'fast' is not allowed. Give a number"),
        ({"top_speed": {"x": 1}}, "no table"),
        ({"feet": ["front_left_shn"]}, "nearest names are front_left_shin"),
        ({"feet": ["front_left_shin"]}, "two or more"),
        ({"pose": "home"}, "no keyframe called 'home'"),
        ({"pose": {"*_knee": -90}}, "radians"),
        ({"forward": "z"}, "points up or down"),
        ({"control_period": 0.015}, "whole number of the model's steps"),
        ({"joints": ["front_*"]}, "no motor moves the leg that ends in hind_left_shin"),
        ({"terrain": "stairs"}, "flat, rough"),
    ],
)
def test_a_bad_keyword_is_refused_by_name(keywords, message):
    with pytest.raises(BadInput, match=message):
        derive(PUP, **keywords)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "legs", "moved"),
    [
        ("unitree_go1/go1.xml", 4, 12),
        ("google_barkour_vb/barkour_vb.xml", 4, 12),
        ("boston_dynamics_spot/scene_arm.xml", 4, 12),
        ("berkeley_humanoid/berkeley_humanoid.xml", 2, 12),
        ("robotis_op3/op3.xml", 2, 12),
        ("unitree_h1/h1.xml", 2, 10),
        ("booster_t1/t1.xml", 2, 13),
    ],
)
def test_menageries_robots_stand_and_have_mirrors(file, legs, moved):
    (path,) = [folder / file for folder in wheel_folders() if (folder / file).exists()]
    robot = derive(path)
    assert (len(robot.soles), len(robot.driven)) == (legs, moved)
    assert robot.standing.is_steady
    assert robot.mirror
