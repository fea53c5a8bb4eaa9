"""Runs in which episodes or metrics are not finite: they are counted, and never taken as 0."""

import json
import os
from contextlib import redirect_stdout
from io import StringIO
from types import SimpleNamespace

import jax.numpy as jnp
import pytest

from headrace.cli.main import main
from headrace.runs.seeds import SeedsFolder, best_seed
from tests import saved, toys
from tests.running import train


class Treacherous(toys.Blowing):
    """Costs 1 a step, and has a metric that is NaN at every other step."""

    def reset(self, key):
        return super().reset(key).replace(metrics={"gappy": 1.0, "whole": 2.0})

    def step(self, state, action):
        state = super().step(state, action)
        gappy = jnp.where(state.obs[0] % 2 == 0, jnp.nan, 1.0)
        return state.replace(reward=-1.0, metrics={"gappy": gappy, "whole": 2.0})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its target would be reached if the episodes that end early counted."""
    settings = {"env": f"{__file__}:Treacherous", "target_return": -9.9, "eval_episodes": 32}
    with redirect_stdout(StringIO()) as printed:
        result = train(tmp_path_factory.mktemp("run"), **settings)
    return SimpleNamespace(**result._asdict(), printed=printed.getvalue())


def logged(run, key):
    return [line[key] for line in run.metrics if key in line]


@pytest.mark.slow
def test_a_policy_with_bad_episodes_reaches_no_target_and_is_not_the_best(run):
    assert run.summary["env_steps"] >= 1000
    assert run.summary["best_eval_return"] is None


@pytest.mark.slow
def test_bad_episodes_are_counted_and_shown(run):
    count = run.summary["eval_bad_episodes"]
    assert 0 < count < 32
    assert set(logged(run, "eval_bad_episodes")) == {count}
    assert f"{count} of the evaluation's episodes gave NaN" in run.printed


@pytest.mark.slow
def test_returns_are_those_of_whole_episodes(run):
    assert run.summary["eval_return"] == -10
    assert set(logged(run, "eval_return")) == set(logged(run, "train_return")) == {-10}


@pytest.mark.slow
def test_a_metric_is_the_mean_of_its_finite_values_and_the_others_are_counted(run):
    assert set(logged(run, "env/gappy")) == {1}
    assert set(logged(run, "env/whole")) == {2}
    assert 400 < sum(logged(run, "env_not_finite/gappy")) <= 512
    assert not logged(run, "env_not_finite/whole")
    assert run.printed.count("gappy is not always finite") == 1


def test_eval_of_an_env_that_is_always_nan_gives_no_return_and_fails(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    env = toys.named("AlwaysNan")
    folder = saved.run(tmp_path / "run", saved.policy((2,), 1), env=env, eval_episodes=2)
    assert main(["eval", str(folder), "--json"]) == 1
    printed = capsys.readouterr()
    result = json.loads(printed.out)
    assert (result["eval_return"], result["eval_bad_episodes"]) == (None, 2)
    assert result["returns"] == [None, None]
    assert "all 2 episodes gave NaN" in printed.err


def test_a_seed_with_bad_episodes_is_not_the_best_and_one_with_no_return_is_left_out(tmp_path):
    group = SeedsFolder(tmp_path, [0, 1, 2])
    for seed, (eval_return, bad) in enumerate([(None, 8), (-10, 0), (-2, 1)]):
        score = {"eval_return": eval_return, "eval_bad_episodes": bad}
        summary = {"status": "done", "env_steps": 1000} | score
        group.run(seed).mkdir()
        (group.run(seed) / "summary.json").write_text(json.dumps(summary))
    summary = group.write_summary()
    assert (summary.status, summary.eval_return) == ("done", -6)
    assert best_seed(summary.runs) == 1
