"""What the verdict says about a run's return and its faults."""

import pytest

from headrace.report import page
from tests.report.helpers import ParsedPage, evaluations, line, verdict_text, write_run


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
