"""The tuned settings."""

from headrace.config import algorithms, loader, presets
from headrace.config.settings import ALGOS
from tests.config.helpers import resolve


def test_presets_go_by_env_algorithm_and_device_and_are_stored_whole(tmp_path):
    on_gpu = loader.with_preset({"env": "ant", "algo": "td3"}, "gpu")
    assert (on_gpu.preset, on_gpu.batch_size) == ("gpu", 32_768)
    assert resolve(algo="td3").batch_size < 2000
    assert resolve(env="gymnasium:Any-v0").envs_per_actor < resolve(env="mine.py:f").envs_per_actor
    (tmp_path / "config.toml").write_text(loader.to_toml(on_gpu))
    assert (
        loader.resolve({}, tmp_path / "config.toml") == on_gpu == resolve(algo="td3", preset="gpu")
    )


def test_every_preset_entry_can_match_and_is_read():
    for entry in presets.entries():
        values = loader.clean(entry.values)
        assert set(entry.patterns) <= {"algo", "reads", "env", "device"}
        algos = entry.patterns.get("algo", ALGOS)
        assert set(algos) <= set(ALGOS)
        if "reads" in entry.patterns:
            algos = [a for a in algos if algorithms.load(a).reads in entry.patterns["reads"]]
        assert algos
        assert not set.intersection(*(set(loader.unread(values, algo)) for algo in algos))
