"""Config files as editors save them."""

import pytest

from headrace import BadInput
from headrace.config import loader
from headrace.envs import sources
from tests.config.helpers import resolve


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_a_stored_config_gives_the_same_settings_however_it_is_saved(tmp_path, encoding):
    settings = resolve(
        env='dé "x".py:f', seconds=1.5, samples_per_insert="off", actors=2, env_args="a.b=1"
    )
    file = tmp_path / "config.toml"
    file.write_text(loader.to_toml(settings), encoding, newline="\r\n")
    assert loader.resolve({}, file) == settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nsteps = 5M", "line 2: `steps = 5M` .* in quotes"),
        ("seed = 1\n\n[replay]\ncapacity = 1", "line 3: .*top level"),
        ("n_step=1\nn-step=2", "line 2: .*twice"),
        ("seed=1\r\nseed=2", "line 2: .*twice"),
        ("# why\rbatchsize = 3", "line 2: .*Did you mean 'batch_size'"),
        ("seed = 1\nsteps = '1e99'", "line 2: steps: .* from 1 to 10,000,000,000,000"),
        ('out = "C:\\Users\\me"', "line 1: .*single quotes"),
        ("out = \u201cruns\u201d", "line 1: .*straight quotes"),
        ("in_process = True", "line 1: .*lower case"),
        ("steps = 1,000", "line 1: .*no comma"),
        ("seed: 1", "line 1: .*key = value"),
        ("seed = 1\nout = 'caf\udce9'", "line 2: .*Save it as UTF-8"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, text, message):
    (tmp_path / "a.toml").write_bytes(text.encode(errors="surrogateescape"))
    with pytest.raises(BadInput, match=f"a.toml, {message}"):
        resolve(tmp_path / "a.toml")


def test_a_file_as_people_type_it_gives_the_same_settings_as_a_clean_one(tmp_path):
    file = tmp_path / "mes réglages.toml"
    file.write_text('Env\xa0= "Ant"\nsteps = "5M"\nReplay-Capacity = 1e6\nalgo = "PPO"', "utf-16")
    clean = resolve(steps=5_000_000, replay_capacity=1_000_000, algo="ppo")
    assert sources.locate(loader.resolve({}, file)) == sources.locate(clean)
