"""The presets that Playground's robots get."""

import pytest
from mujoco_playground import dm_control_suite, registry

from headrace.config import loader

GO1 = "playground:Go1JoystickFlatTerrain"


def test_every_robot_task_learns_by_ppo_and_no_other_task_does():
    by_ppo = {
        task
        for task in registry.ALL_ENVS
        if loader.resolve({"env": f"playground:{task}"}).algo == "ppo"
    }
    assert by_ppo == set(registry.ALL_ENVS) - set(dm_control_suite.ALL_ENVS)


@pytest.mark.parametrize(
    ("given", "algo"),
    [
        ({"env": "ant"}, "sac"),
        ({"env": "barkour-joystick", "batch_size": 256}, "ppo"),
        ({"env": GO1, "algo": "td3"}, "td3"),
        ({"env": GO1, "target_entropy": 0}, "sac"),
        ({"env": GO1, "replay_capacity": "1M"}, "sac"),
        ({"env": GO1, "samples_per_insert": "off"}, "sac"),
        ({"env": GO1, "entropy_cost": 0}, "ppo"),
    ],
)
def test_a_command_that_gives_one_of_sacs_settings_keeps_sac(given, algo):
    assert loader.resolve(given).algo == algo


@pytest.mark.parametrize(
    ("given", "symmetry", "has_ramp"),
    [
        ({}, True, True),
        ({"symmetry": False}, False, True),
        ({"policy_layers": "65,65"}, False, True),  # which cannot be tied
        ({"init_from": "runs/first"}, True, False),
    ],
)
def test_a_recipe_gives_way_to_what_it_does_not_fit(given, symmetry, has_ramp):
    settings = loader.resolve({"env": GO1} | given)
    assert (settings.symmetry, settings.penalty_ramp > 0) == (symmetry, has_ramp)


def test_a_rollout_is_whole_chunks_and_whole_batches_however_the_task_is_typed():
    settings = loader.resolve({"env": "playground:go1joystickroughterrain", "algo": "ppo"})
    assert settings.policy_layers == (128, 128)
    assert settings.batch_size * settings.updates_per_call % settings.chunk_rows == 0
