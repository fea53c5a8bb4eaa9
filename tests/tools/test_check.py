"""`headrace check` and `headrace envs`."""

import json
import os

import pytest

from headrace.cli.main import main
from headrace.config import loader
from headrace.envs.loading import load_task
from headrace.launch.prepare.inspecting.inspection import describe
from headrace.system.machine import Machine
from headrace.tools.check import check, in_words
from headrace.tools.simulator import prepare
from tests import toys


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs a command, checks its exit status, and gives its stdout and stderr."""
    monkeypatch.setattr(os, "environ", os.environ.copy())  # commands set variables for JAX

    def run(*arguments, status=0):
        assert main(arguments) == status
        return capsys.readouterr()

    return run


def quick_check(env):
    return check(loader.resolve({"env": env}), timing_seconds=0.01)


def printed(env):
    """What the command prints of an env that will train."""
    result = quick_check(env)
    assert (result.ok, result.problems) == (True, [])
    return "\n".join(in_words(result))


def test_a_sound_env_gets_its_shapes_engine_and_speed(command):
    stdout, _ = command("check", "--env", toys.named("Asymmetric"), "--json", "--episode-length=7")
    result = json.loads(stdout)
    assert result["observations"] == {
        "privileged_state": {"shape": [5], "dtype": "float32"},
        "state": {"shape": [3], "dtype": "float32"},
    }
    assert (result["ok"], result["engine"], result["episode_length"]) == (True, "lanes", 7)
    assert (result["distinct_starts"], result["warnings"]) == (2, [])
    assert result["steps_per_second"] > 0


def test_the_line_that_keeps_an_env_off_lanes_is_shown():
    text = printed(toys.OffLanes)
    assert "xla, because of `" in text
    assert "toys.py:" in text
    assert text.endswith("It will train.")


def test_resets_that_never_vary_are_warned_of():
    assert "does reset use its key?" in printed(toys.Stuck)


def test_a_time_limit_inside_a_jax_envs_step_is_warned_of():
    assert "after 37 steps, so none lasted 1,000" in printed(lambda: toys.Counting(last=37))


def test_a_key_that_no_network_sees_is_warned_of():
    settings = loader.resolve({"env": toys.named("Asymmetric"), "critic_obs": "state"})
    (warning,) = check(settings, timing_seconds=0.01).warnings
    assert "sees privileged_state" in warning
    assert warning.endswith("--policy-obs state,privileged_state")
    assert describe(load_task(settings), settings).warnings == (warning,), "a run prints these"


def test_a_few_bad_steps_are_warned_of():
    assert "NaN or huge numbers, first in obs['state']" in printed(toys.Blowing)


def test_an_env_that_is_always_nan_will_not_train(command):
    stdout, stderr = command("check", "--env", toys.named("AlwaysNan"), "--json", status=2)
    assert not json.loads(stdout)["ok"]
    assert "will not train: 12,800 of 12,800" in stderr
    assert "in reward" in stderr


def test_a_run_that_does_not_fit_in_memory_is_refused_as_train_refuses_it():
    machine = Machine(cores=2, free_bytes=10**10)
    overrides = loader.gather({"env": toys.named("Asymmetric"), "replay_capacity": "500M"})
    result = check(loader.with_preset(overrides), 0.01, overrides, machine)
    (problem,) = result.problems
    assert not result.ok
    assert problem.startswith("replay_capacity: ")
    assert "Lower it to" in problem


def test_a_warning_of_the_task_is_shown_by_check_and_by_the_commands_that_play_it(capsys):
    given = {"env": toys.Weighing, "randomize": lambda model, rng: (model, None)}
    settings = loader.resolve(given)
    assert "in_axes name no field" in check(settings, timing_seconds=0.01).warnings[0]
    prepare(settings)
    assert capsys.readouterr().err.count("in_axes name no field") == 1


def test_an_exception_shows_the_users_traceback_and_no_other(command):
    _, stderr = command("check", "--env", toys.named("Raising"), status=2)
    assert stderr.count("  File ") == 1
    assert 'raise KeyError("no such joint")' in stderr


def test_a_gymnasium_env_is_checked_too():
    result = quick_check("gymnasium:Pendulum-v1")
    assert result.ok
    assert (result.engine, result.episode_length, result.distinct_starts) == ("host", 200, 64)


def test_envs_lists_every_source(command):
    stdout, _ = command("envs")
    for word in ("barkour_joystick", "swimmer", "CheetahRun", "gymnasium:ID", "file.py:factory"):
        assert word in stdout
