import pytest

from headrace import BadInput
from headrace.config import loader, presets
from headrace.config.settings import ALGOS, Settings
from headrace.envs import sources


def resolve(file=None, **given):
    return loader.resolve({"env": "ant", **given}, file)


@pytest.mark.parametrize("text", ["5e6", "5M", "5_000_000", "5000k", " 5m ", 5e6, 5_000_000])
def test_counts_as_people_write_them(text):
    assert resolve(steps=text).steps == 5_000_000


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("steps", bad) for bad in (0, -1, 1.5, "many", "", True, "nan", "1e999999999", [1])],
        *[("discount", bad) for bad in (1.01, float("nan"), "inf")],
        *[("policy_layers", bad) for bad in ("", "64,x", [0], 64.5, [10**6])],
        *[("seeds", bad) for bad in ("1,1", "1,-2", [], 3)],
        ("learning_rate", 0),
        ("actors", "all"),
        ("samples_per_insert", 0),
        ("in_process", "no"),
        ("device", "tpu"),
        ("env", 3),
        ("env_args", {"a": None}),
    ],
)
def test_a_bad_value_is_named(name, value):
    with pytest.raises(BadInput, match=f"^{name}: .* is not allowed"):
        resolve(**{name: value})


@pytest.mark.parametrize(
    "given",
    [
        'a=1,b.c=[2, 3.5],d=word,e="x, y=z",f=true',
        "a=1 b.c=(2,3.5) d='word' e='x, y=z' f=True",
        '{"a": 1, "b.c": [2, 3.5], "d": "word", "e": "x, y=z", "f": true}',
        {"a": 1, "b.c": (2, 3.5), "d": "word", "e": "x, y=z", "f": True},
    ],
)
def test_env_args_as_people_write_them(given):
    expected = {"a": 1, "b.c": [2, 3.5], "d": "word", "e": "x, y=z", "f": True}
    assert resolve(env_args=given).env_args == expected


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


def test_warm_up_shrinks_for_a_short_run_unless_it_was_set():
    assert resolve(steps=1000).warmup_steps == 500
    with pytest.raises(BadInput, match="wait for 2,000 rows, and steps is 1,000"):
        resolve(steps=1000, warmup_steps=2000)


def test_every_default_is_a_value_that_its_kind_allows():
    defaults = {name: getattr(Settings, name) for name in loader.KINDS if name != "env"}
    assert Settings(**loader.clean(defaults)) == Settings()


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
        values = loader.clean({name: value for name, value in entry.items() if name != "for"})
        assert set(entry["for"]) <= {"algo", "env", "device"}
        algos = entry["for"].get("algo", " ".join(ALGOS)).split()
        assert set(algos) <= set(ALGOS)
        assert not set.intersection(*(set(loader.unread(values, algo)) for algo in algos))


def test_a_seed_flag_beats_a_files_seeds(tmp_path):
    (tmp_path / "a.toml").write_text("seeds = [1, 2]")
    assert resolve(tmp_path / "a.toml").seeds == (1, 2)
    assert resolve(tmp_path / "a.toml", seed=5).seeds is None
