"""The tuned settings."""

from dataclasses import replace

import pytest

from headrace.config import algorithms, loader, presets
from headrace.config.settings import ALGOS
from tests.config.helpers import resolve


def test_presets_go_by_env_algorithm_and_device_and_are_stored_whole(tmp_path):
    on_gpu = loader.with_preset({"env": "ant", "algo": "td3"}, "gpu")
    assert (on_gpu.preset, on_gpu.batch_size) == ("gpu", 2048)
    assert resolve(algo="td3").batch_size < 2000
    assert resolve(env="gymnasium:Any-v0").envs_per_actor < resolve(env="mine.py:f").envs_per_actor
    (tmp_path / "config.toml").write_text(loader.to_toml(on_gpu))
    assert (
        loader.resolve({}, tmp_path / "config.toml") == on_gpu == resolve(algo="td3", preset="gpu")
    )


@pytest.mark.parametrize("part", presets.PARTS)
def test_every_preset_entry_can_match_and_is_read(part):
    for entry in presets.entries(part):
        values = loader.clean(entry.values)
        assert set(entry.patterns) <= {"algo", "reads", "env", "device", "symmetry"}
        algos = entry.patterns.get("algo", ALGOS)
        assert set(algos) <= set(ALGOS)
        if "reads" in entry.patterns:
            algos = [a for a in algos if algorithms.described(a).reads in entry.patterns["reads"]]
        assert algos
        assert not set.intersection(*(set(loader.unread(values, algo)) for algo in algos))


def test_tasks_and_devices_set_different_settings():
    for entry in presets.entries("task"):
        assert "device" not in entry.patterns
        assert presets.DEVICE_SETTINGS.isdisjoint(entry.values)
    for entry in presets.entries("device"):
        assert presets.DEVICE_SETTINGS.issuperset(entry.values)


@pytest.mark.parametrize(("steps", "ratio"), [("300k", 64), ("2M", 16), ("20M", 4), ("1G", 4)])
def test_a_shorter_run_on_a_gpu_samples_each_row_more_often(steps, ratio):
    settings = resolve(preset="gpu", steps=steps)
    assert (settings.batch_size, settings.ratio) == (2048, ratio)


@pytest.mark.parametrize(("steps", "rollouts"), [("2M", 244), ("20M", 305), ("200M", 1525)])
def test_a_shorter_run_of_ppo_on_a_gpu_has_shorter_rollouts(steps, rollouts):
    settings = resolve(algo="ppo", preset="gpu", steps=steps)
    assert settings.steps // settings.block_rows == rollouts


@pytest.mark.parametrize("algo", ALGOS)
def test_a_flag_goes_over_both_parts_and_changes_no_other_setting(algo):
    flags = {"batch_size": 16_384, "samples_per_insert": 2.0, "discount": 0.5}
    given = {"algo": algo, "preset": "gpu", "teacher": "run" if algo == "distill" else None}
    assert resolve(**given, **flags) == replace(resolve(**given), **flags)
