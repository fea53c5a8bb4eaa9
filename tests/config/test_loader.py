"""How presets, files and flags combine."""

import pytest

from headrace import BadInput
from headrace.config import loader
from tests.config.helpers import resolve


def test_a_misspelt_key_suggests_the_right_one():
    with pytest.raises(BadInput, match="Did you mean 'batch_size'"):
        resolve(batchsize=3)


def test_a_flag_beats_the_file_and_the_file_beats_the_preset(tmp_path):
    file = tmp_path / "a.toml"
    file.write_text("steps = 70_000\nseed = 1\npolicy-layers = [3, 4]")
    settings = resolve(file, seed="2")
    assert (settings.steps, settings.seed, settings.policy_layers) == (70_000, 2, (3, 4))


def test_steps_or_seconds_replace_the_presets_limits():
    assert resolve().steps == resolve(target_return=1).steps == loader.preset("sac", "ant")["steps"]
    assert (resolve(seconds=9).steps, resolve(steps=9).seconds) == (None, None)


def test_warm_up_shrinks_for_a_short_run_unless_it_was_set():
    assert resolve(steps=1000).warmup_steps == 500
    with pytest.raises(BadInput, match="wait for 2,000 rows, and steps is 1,000"):
        resolve(steps=1000, warmup_steps=2000)


def test_a_seed_flag_beats_a_files_seeds(tmp_path):
    (tmp_path / "a.toml").write_text("seeds = [1, 2]")
    assert resolve(tmp_path / "a.toml").seeds == (1, 2)
    assert resolve(tmp_path / "a.toml", seed=5).seeds is None


def test_noise_min_follows_a_lower_noise_max_unless_it_was_set():
    assert resolve(algo="ddpg", noise_max=0.01).noise_min == 0.01
    with pytest.raises(BadInput, match=r"noise_min: 0\.3 is above noise_max, 0\.2"):
        resolve(algo="ddpg", noise_min=0.3, noise_max=0.2)
