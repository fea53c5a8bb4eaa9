import json
import os

import pytest

from headrace.cli.main import main
from tests import toys


@pytest.fixture
def check(capsys, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr("headrace.tools.bench.env._REPEATS", 1)

    def run(env, *flags, status=0):
        assert main(["check", "--env", env, *flags]) == status
        stdout, stderr = capsys.readouterr()
        return json.loads(stdout) if "--json" in flags else stdout, stderr

    return run


def test_a_sound_env_gets_its_shapes_engine_and_speed(check):
    result, _ = check(toys.named("Asymmetric"), "--json", "--episode-length", "7")
    assert result["observations"] == {
        "privileged_state": {"shape": [5], "dtype": "float32"},
        "state": {"shape": [3], "dtype": "float32"},
    }
    assert (result["ok"], result["engine"], result["episode_length"]) == (True, "lanes", 7)
    assert (result["distinct_starts"], result["warnings"]) == (2, [])
    assert result["steps_per_second"] > 0


def test_the_line_that_keeps_an_env_off_lanes_is_shown(check):
    text, _ = check(toys.named("OffLanes"))
    assert "xla, because of `" in text
    assert "toys.py:" in text
    assert text.endswith("It will train.\n")


def test_resets_that_never_vary_and_some_bad_steps_are_warned_of(check):
    assert "does reset use its key?" in check(toys.named("Stuck"))[0]
    assert "NaN or huge numbers, first in obs['state']" in check(toys.named("Blowing"))[0]


def test_an_env_that_is_always_nan_will_not_train(check):
    result, stderr = check(toys.named("AlwaysNan"), "--json", status=2)
    assert not result["ok"]
    assert "will not train: 12,800 of 12,800" in stderr
    assert "in reward" in stderr


def test_an_exception_shows_the_users_traceback_and_no_other(check):
    _, stderr = check(toys.named("Raising"), status=2)
    assert stderr.count("  File ") == 1
    assert 'raise KeyError("no such joint")' in stderr


def test_a_gymnasium_env_is_checked_too(check):
    result, _ = check("gymnasium:Pendulum-v1", "--json")
    assert (result["engine"], result["episode_length"], result["distinct_starts"]) == (
        "host",
        200,
        64,
    )


def test_envs_lists_every_source(capsys, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    assert main(["envs"]) == 0
    text = capsys.readouterr().out
    assert all(
        word in text for word in ("barkour_joystick", "swimmer", "CheetahRun", "gymnasium:ID")
    )
