"""`headrace eval`: its `stats`, the env that it plays, and `--record`."""

import json
import os

import numpy as np
import pytest

from headrace.cli.main import main
from tests import gym_toys, saved, toys
from tests.envs import curriculum_toys

LADDER = {"env": curriculum_toys.named("Ladder"), "eval_env_args": {"start": 7}}


@pytest.fixture
def evaluate(tmp_path, monkeypatch, capsys):
    """Saves a policy as a run with these settings, and gives the command's status and output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ.copy())

    def run(*flags, policy=None, **settings):
        settings = {"episode_length": 10, "eval_episodes": 4} | settings
        saved.run(tmp_path / "run", policy or saved.policy((2,), 1), **settings)
        return main(["eval", "run", *flags]), *capsys.readouterr()

    return run


def test_json_gives_the_stats_at_the_stage_of_the_runs_evaluations(evaluate):
    _, stdout, _ = evaluate("--json", **LADDER)
    result = json.loads(stdout)
    assert result["curriculum"] == {"level": 7}
    assert result["stats"] == {
        "return": 70,
        "length": 10,
        "terminated": 0,
        "mean/height": 5.5,
        "final/height": 10,
    }


def test_env_args_go_over_the_runs_eval_env_args_and_the_stage_is_printed(evaluate):
    _, stdout, _ = evaluate("--env-args", "start=2", **LADDER)
    assert "return 20.0" in stdout
    assert "The curriculum was at level=2" in stdout


def test_a_slow_evaluation_says_how_far_it_is_and_leaves_stdout_to_the_result(
    evaluate, monkeypatch
):
    monkeypatch.setattr("headrace.tools.evaluate._PROGRESS_SECONDS", 0)
    _, stdout, stderr = evaluate("--json", episode_length=120, **LADDER)
    assert json.loads(stdout)["eval_episode_length"] == 120
    progress = [line for line in stderr.splitlines() if line.startswith("Playing")]
    assert progress == ["Playing step 50 of 120...", "Playing step 100 of 120..."]


def test_a_stat_that_is_not_finite_is_null(evaluate):
    _, stdout, _ = evaluate("--json", env=toys.named("AlwaysNan"))
    assert json.loads(stdout)["stats"] == {"return": None, "length": None, "terminated": None}


def test_randomize_none_goes_over_the_runs_own(evaluate):
    settings = {"env": toys.named("Weighing"), "randomize": toys.named("heavier")}
    _, stdout, _ = evaluate("--json", "--randomize=none", policy=saved.policy((3,), 1), **settings)
    assert json.loads(stdout)["stats"]["mean/a/mass"] == 1


def test_record_holds_every_step_across_chunks(evaluate):
    evaluate("--record", "steps.npz", **LADDER, episode_length=60)
    steps = np.load("steps.npz", allow_pickle=False)
    assert steps["length"].tolist() == [60] * 4
    assert steps["obs"][3].tolist() == [[step, 7] for step in range(60)]
    assert steps["metrics/height"][3].tolist() == list(range(1, 61))
    assert steps["truncated"][3].tolist() == [False] * 59 + [True]
    assert steps["action"].shape == (4, 60, 1)
    assert (steps["reward"] == 7).all()
    assert not steps["terminated"].any()


def test_record_pads_a_short_episode_with_zeros(evaluate):
    evaluate("--record", "steps.npz", env=toys.named("Blowing"), eval_episodes=32)
    steps = np.load("steps.npz")
    is_short = steps["length"] == 5
    assert 0 < is_short.sum() < 32
    assert not steps["obs"][is_short, 5:].any()
    assert steps["reward"].sum(1).tolist() == steps["length"].tolist()


def test_record_names_each_key_of_a_dict_observation(evaluate):
    evaluate("--record", "steps.npz", policy=saved.policy((3,), 1), env=toys.named("Asymmetric"))
    assert np.load("steps.npz")["obs/privileged_state"].shape == (4, 10, 5)


def test_record_holds_the_actions_as_the_env_takes_them(evaluate):
    env = f"{gym_toys.__file__}:Echo"  # it observes its last action, which is from 10 to 18
    evaluate("--record", "steps.npz", policy=saved.policy((3,), 1), env=env)
    steps = np.load("steps.npz")
    np.testing.assert_allclose(steps["action"][:, :-1, 0], steps["obs"][:, 1:, 1])


def test_a_bad_path_is_refused_before_the_env_loads(evaluate):
    status, _, stderr = evaluate("--record", "steps.csv", env=toys.named("Raising"))
    assert (status, stderr) == (2, "headrace: record: steps.csv must end in .npz.\n")
