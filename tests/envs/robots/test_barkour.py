"""The built-in task `barkour_joystick`."""

import math

import mujoco
import numpy as np
import pytest

from headrace.envs.engines import selection
from headrace.envs.loading import open_envs
from headrace.envs.robots.barkour import BarkourJoystick, build_model
from headrace.lanes.thresholds import Thresholds
from tests.envs.helpers import (
    checked_engine,
    load,
)

pytestmark = pytest.mark.slow


def test_it_stands_on_flat_ground_and_its_reward_is_the_sum_of_its_logged_terms():
    task = load("barkour_joystick")
    envs = open_envs(task, selection.choose(task, "lanes"), 64)
    envs.reset(np.arange(64), np.random.default_rng(0))
    command = envs.observe()["state"][:, 6:9]
    for _ in range(150):
        result = envs.step(np.zeros((64, 12), np.float32))
        assert not (result.terminated | result.bad).any()
    terms = dict(zip(task.spec.metrics, result.metrics.T, strict=True))
    error = terms.pop("velocity_error")
    np.testing.assert_allclose(sum(terms.values()), result.reward, atol=1e-5)
    # Standing still, it misses by the whole command, is upright, and has every foot down.
    np.testing.assert_allclose(error, np.linalg.norm(command[:, :2], axis=1), atol=0.03)
    obs = envs.observe()
    np.testing.assert_allclose(obs["state"][:, 3:6], np.tile([0, 0, -1], (64, 1)), atol=0.1)
    assert not obs["privileged_state"][:, 4:].any()

    for _ in range(100):
        envs.step(np.zeros((64, 12), np.float32))
    assert (envs.observe()["state"][:, 6:9] != command).any(1).mean() > 0.9


def test_its_gyro_and_accelerometer_ride_on_the_chassis():
    model = build_model("flat", sensors=True)
    data = mujoco.MjData(model)
    data.qpos[2] = 1
    data.qvel[3:6] = [0.1, 0.2, 0.3]
    mujoco.mj_forward(model, data)
    np.testing.assert_allclose(data.sensor("gyro").data, [0.1, 0.2, 0.3])
    assert abs(data.sensor("accelerometer").data[2]) < 5, "in free fall it does not read 9.81"


@pytest.mark.exhaustive
def test_its_height_field_runs_on_lanes():
    task = load("barkour_joystick", env_args={"terrain": "hfield"})
    engine = checked_engine(task)
    assert (engine.name, engine.reason) == ("lanes", "")


def test_its_height_field_is_named_when_that_keeps_it_off_lanes(empty_cache):
    task = load("barkour_joystick", env_args={"terrain": "hfield"})
    # Both limits shrink alike, since a line's share of the blame is its share of each limit.
    small_and_unrolled = Thresholds(
        max_nodes=40_000, max_elements=320_000, min_rolling_saving=math.inf
    )
    task.reset = task.reset.with_thresholds(small_and_unrolled)
    task.step = task.step.with_thresholds(small_and_unrolled)
    engine = selection.choose(task, "auto")
    assert engine.name == "xla"
    assert "the height field (hfield_floor)" in engine.reason


def test_its_commands_span_the_ranges_of_the_curriculums_stage():
    task = load("barkour_joystick", env_args={"start_speed": 0.5, "top_speed": 2})
    envs = open_envs(task, selection.choose(task, "lanes"), 256)
    for speed in (0.5, 2.0):
        envs.set_curriculum(np.array([speed]))
        envs.reset(np.arange(256), np.random.default_rng(0))
        fastest = abs(envs.observe()["state"][:, 6:9]).max(0)
        np.testing.assert_allclose(fastest, speed * np.array([1, 0.5, 0.8]), rtol=0.05)


def test_its_curriculum_rises_to_top_speed_only_while_it_tracks_its_commands():
    env = BarkourJoystick(start_speed=0.5, top_speed=2)
    stats = {"episodes": 10**5, "length": 1000}
    start = env.initial_curriculum()
    assert env.update_curriculum(start, stats | {"mean/reward/track_velocity": 0.7}) == {
        "speed": 0.5
    }
    assert env.update_curriculum(start, stats | {"mean/reward/track_velocity": 1.4}) == {"speed": 2}
