"""The presets that Playground's robots get."""

from mujoco_playground import dm_control_suite, registry

from headrace.config import loader


def test_every_robot_task_has_the_robots_preset_and_no_other_task_does():
    go1 = loader.preset("ppo", "playground:Go1JoystickRoughTerrain")
    alike = {
        task for task in registry.ALL_ENVS if loader.preset("ppo", f"playground:{task}") == go1
    }
    assert alike == set(registry.ALL_ENVS) - set(dm_control_suite.ALL_ENVS)


def test_a_rollout_is_whole_chunks_and_whole_batches_however_the_task_is_typed():
    settings = loader.resolve({"env": "playground:go1joystickroughterrain", "algo": "ppo"})
    assert settings.policy_layers == (128, 128)
    assert settings.batch_size * settings.updates_per_call == 4 * settings.chunk_rows
