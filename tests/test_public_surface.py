"""Programs keep working: the product has exactly the surface that public_surface.toml lists."""

import json
import os
import shutil
import tomllib

import pytest

import headrace
from headrace.cli.main import main
from headrace.core.events import RUN_METRIC_PREFIXES
from tests import surface, toys
from tests.running import PPO, summary, train
from tests.surface import assert_as_released, keys, released

TOY_ENV = ("--env", toys.named("Homing"))
ALGOS = sorted(fact.split()[-1] for fact in released("commands") if "train --algo takes" in fact)


class StopError(Exception):
    """Raised by a `progress` callback to end a run."""


@pytest.fixture
def json_of(capsys, monkeypatch):
    """Runs a command with `--json` in this process, and gives the object that it prints."""
    monkeypatch.setattr(os, "environ", os.environ.copy())

    def run(*arguments):
        capsys.readouterr()
        main([*map(str, arguments), "--json"])
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture(scope="module")
def sac_run(tmp_path_factory):
    """The folder of a finished run, which is the first of two seeds."""
    out = tmp_path_factory.mktemp("seeds")
    train(out, seeds=[0, 1])
    return out / "seed-0"


@pytest.fixture(scope="module")
def stopped_run(sac_run, tmp_path_factory):
    """A copy of that run, resumed until it has logged the actors' time, then stopped by an error.

    A run that is over within a second has not polled its actors, and leaves their figures out.
    """
    out = shutil.copytree(sac_run, tmp_path_factory.mktemp("stopped") / "run")
    lines = []

    def stop_soon(line):
        lines.append(line)
        if "actors_busy" in line or len(lines) == 5:
            raise StopError

    with pytest.raises(StopError):
        headrace.resume(out, steps="1G", eval_every="1G", progress=stop_soon)
    return out


def metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def test_the_file_is_sorted():
    for facts in tomllib.loads(surface.FILE.read_text()).values():
        assert facts == sorted(set(facts))


def test_an_entry_that_is_gone_is_named():
    with pytest.raises(pytest.fail.Exception, match=r'(?s)gone or changed.*"lane_map"'):
        assert_as_released("python", set(surface.python_api()) - {"lane_map"})


def test_an_entry_that_the_file_lacks_is_named():
    with pytest.raises(pytest.fail.Exception, match=r'(?s)add them to .python.*"sweep"'):
        assert_as_released("python", [*surface.python_api(), "sweep"])


def test_the_python_api_is_kept():
    assert_as_released("python", surface.python_api())


def test_what_a_walking_task_may_use_is_kept():
    assert_as_released("walking", surface.walking_api())


def test_what_an_algorithm_may_use_is_kept():
    assert_as_released("ext", surface.extension_api())


def test_commands_and_flags_are_kept():
    assert_as_released("commands", surface.commands())


def test_settings_and_their_fixed_defaults_are_kept():
    assert_as_released("settings", surface.fixed_defaults())


def test_the_keys_of_the_summary_are_kept(sac_run):
    assert_as_released("summary", keys(summary(sac_run), nested=["restarts"]))


def test_the_keys_that_a_failure_adds_to_the_summary_are_kept(stopped_run):
    assert_as_released("summary-failed", keys(summary(stopped_run)) - released("summary"))


def test_the_keys_of_seeds_json_are_kept(sac_run):
    seeds = json.loads((sac_run.parent / "seeds.json").read_text())
    assert_as_released("seeds", keys(seeds))
    assert seeds["runs"][0] == {"seed": 0} | summary(sac_run)


def test_the_keys_of_the_metrics_are_kept(stopped_run):
    assert_as_released("metrics", keys(*metrics(stopped_run)) - released("metrics-sac"))


def test_an_algorithms_metrics_can_be_told_from_the_runs_own():
    assert all(key.startswith(RUN_METRIC_PREFIXES) for key in released("metrics"))
    of_algorithms = set().union(*(released(f"metrics-{algo}") for algo in ALGOS))
    assert not any(key.startswith(RUN_METRIC_PREFIXES) for key in of_algorithms)


def test_the_keys_that_sac_adds_to_the_metrics_are_kept(sac_run):
    assert_as_released("metrics-sac", keys(*metrics(sac_run)) - released("metrics"))


@pytest.mark.slow
@pytest.mark.parametrize("algo", [algo for algo in ALGOS if algo != "sac"])
def test_the_keys_that_another_algorithm_adds_to_the_metrics_are_kept(sac_run, tmp_path, algo):
    settings = PPO if algo in ("ppo", "distill") else {}
    if algo == "distill":
        settings = settings | {"teacher": sac_run}
    result = train(tmp_path, **settings | {"algo": algo, "steps": 1000})
    assert_as_released(f"metrics-{algo}", keys(*result.metrics) - released("metrics"))


def test_the_keys_of_eval_are_kept(sac_run, json_of):
    assert_as_released("eval", keys(json_of("eval", sac_run)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("section", "command"),
    [
        ("check", ("check", *TOY_ENV)),
        ("bench-env", ("bench", "env", *TOY_ENV)),
        ("doctor", ("doctor",)),
    ],
)
def test_the_keys_of_a_command_that_measures_are_kept(json_of, section, command):
    assert_as_released(section, keys(json_of(*command)))
