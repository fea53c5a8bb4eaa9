"""A sweep's config file."""

import optuna
import pytest

from headrace.cli.main import main
from headrace.core.errors import BadInput
from headrace.tools.sweep.space import read_space


def space_of(tmp_path, ranges, fixed='env = "ant"'):
    (tmp_path / "s.toml").write_text(f"{fixed}\n[sweep]\n{ranges}\n")
    return read_space(tmp_path / "s.toml")


def test_every_form_of_range_gives_settings_within_it(tmp_path):
    ranges = """learning-rate = { low = 1e-4, high = 1e-2, log = true }
        batch_size = { low = 64, high = "1k" }
        policy_layers = [[8, 8], "16"]
        layer_norm = [true, false]
        env_args.weights.speed = { low = 1, high = 2.5 }"""
    space = space_of(tmp_path, ranges, 'env = "ant"\nenv_args = { weights = { pose = 3 } }')
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    runs = [space.overrides(space.suggest(study.ask())) for _ in range(20)]
    assert {run["policy_layers"] for run in runs} == {(8, 8), (16,)}
    assert {run["layer_norm"] for run in runs} == {True, False}
    for run in runs:
        assert 1e-4 <= run["learning_rate"] <= 1e-2
        assert run["batch_size"] in range(64, 1001)
        assert run["env_args"]["weights"]["pose"] == 3
        assert 1 < run["env_args"]["weights"]["speed"] < 2.5


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ("", r"has no \[sweep\] table"),
        ("learning_rat = [0.1]", "line 3: 'learning_rat' is not a setting. Did you mean"),
        ("learning_rate = 0.1", "line 3: .* Give a list of values, or a range"),
        ("learning_rate = []", "Give a list of values"),
        ("learning_rate = { min = 0.1, max = 0.2 }", "Give a list of values"),
        ("learning_rate = [0.1, 7]", "line 3: learning_rate: 7 is not allowed"),
        ("discount = { low = 0.9, high = 0.5 }", "low, 0.9, must be below high"),
        ("discount = { low = 0, high = 0.5, log = true }", "low must be above 0"),
        ("activation = { low = 0, high = 1 }", "not a number, so give it a list"),
        ("seed = [1, 2]", "seed cannot vary"),
        ('"discount.x" = [1]', "discount has no parts"),
    ],
)
def test_a_bad_range_is_refused_with_its_line(tmp_path, ranges, message):
    with pytest.raises(BadInput, match=message):
        space_of(tmp_path, ranges)


def test_a_setting_cannot_be_both_fixed_and_varied(tmp_path):
    with pytest.raises(BadInput, match="both fixed and under"):
        space_of(tmp_path, "discount = [0.9]", 'env = "ant"\ndiscount = 0.5')


def test_train_says_what_a_file_with_ranges_is_for(tmp_path, capsys):
    space_of(tmp_path, "discount = [0.9]")
    assert main(["train", "--config", str(tmp_path / "s.toml")]) == 2
    assert "is for `headrace sweep`" in capsys.readouterr().err


def test_a_folder_that_holds_other_files_is_left_alone(tmp_path, capsys):
    space_of(tmp_path, "discount = [0.9]")
    assert main(["sweep", str(tmp_path / "s.toml"), "--out", str(tmp_path)]) == 2
    assert "is taken, and holds no sweep" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["s.toml"]
