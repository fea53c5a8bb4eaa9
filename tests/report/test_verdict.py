"""What the verdict says about a run's return and its faults."""

import pytest

from headrace.report import page
from tests.report.helpers import ParsedPage, evaluation, evaluations, line, verdict_text, write_run


@pytest.mark.parametrize(
    ("returns", "sentence"),
    [
        ((0, 10, 20, 30, 40, 50, 60, 70), "still rising"),
        ((0, 50, 69, 70, 71, 70, 69, 70), "levelled off"),
        ((0, 50, 90, 70, 60, 50, 40, 30), "below its best of 90. Use `--checkpoint best`"),
        ((50, 49, 50, 48, 40, 50, 49, 50), "never rose"),
    ],
)
def test_the_verdict_describes_the_trend_of_the_return(tmp_path, returns, sentence):
    assert sentence in verdict_text(write_run(tmp_path, evaluations(*returns)))


def test_failures_restarts_and_losses_are_reported(tmp_path):
    lines = [
        line(500, restart="actor-0", cause="it was killed"),
        line(900, restart="run", cause=""),
    ]
    summary = {"status": "failed", "error": "the disk is full.", "restarts": {"shard": 2}}
    write_run(tmp_path, lines, summary | {"rows_lost": 4096, "failed_saves": 1, "bad_steps": 0})
    assert verdict_text(tmp_path) == (
        "The run failed after 900 steps in 9 s: the disk is full. No policy has been evaluated. "
        "Training was resumed 1 time. It took 1 actor restart, 2 shard restarts; see Restarts for "
        "why. Rows lost before or in replay: 4,096. Saves that failed: 1. Check the room in the "
        "run's folder, and train.log."
    )
    assert [tmp_path.name, "5 s", "500", "actor-0", "it was killed"] in ParsedPage(
        page([tmp_path])
    ).rows


def test_an_earlier_return_does_not_stand_in_for_an_evaluation_that_was_all_bad(tmp_path):
    lines = [*evaluations(50), line(1000, eval_env_steps=1000, eval_bad_episodes=8)]
    text = verdict_text(write_run(tmp_path, lines))
    assert "Its last evaluation gave no return." in text
    assert "NaN or a huge value, and were left out: 8." in text


def against_17(value):
    return [*evaluations(17), evaluation(1000, value) | {"eval_baseline_return": 17.3}]


def test_a_robot_that_only_stands_better_has_not_beaten_doing_nothing(tmp_path):
    standing = write_run(tmp_path / "standing", against_17(18.3))
    walking = write_run(tmp_path / "walking", against_17(24))
    assert "has not clearly beaten doing nothing, which scores 17.3" in verdict_text(standing)
    assert "Doing nothing scores 17.3." in verdict_text(walking)
    baseline = ParsedPage(page([walking])).charts["Against steps"]["traces"][-1]
    assert (baseline["name"], baseline["y"]) == ("walking, doing nothing", [17.3])


@pytest.mark.parametrize(
    ("last", "words"),
    [
        ({"action_std": 0.02, "entropy": -2.5}, ["collapsed"]),
        ({"action_std": 0.2, "entropy": -0.3}, []),
        ({"action_std": 9.0, "entropy": -9.0}, ["run away"]),  # the tanh saturates
    ],
)
def test_the_verdict_says_when_the_spread_has_collapsed_or_run_away(tmp_path, last, words):
    lines = [line(100, action_std=0.4, entropy=0.3), line(200, **last)]
    text = verdict_text(write_run(tmp_path, lines, algo="ppo"))
    assert [word for word in ("collapsed", "run away") if word in text] == words
