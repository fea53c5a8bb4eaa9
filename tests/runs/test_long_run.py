"""What a resume reads of a long run's metrics, and when."""

import json
import pickle
import shutil
import tracemalloc

import pytest

import headrace
from headrace.report.reading import read_run
from headrace.runs.logs import read_metrics
from tests.saved import FIXTURES

LINES = 6000
LINE_BYTES = 5000


@pytest.fixture
def run(tmp_path):
    run = shutil.copytree(FIXTURES / "format-3", tmp_path / "run")
    line = {"wall_seconds": 1, "gradient_steps": 0, "note": "x" * LINE_BYTES}
    with (run / "metrics.jsonl").open("w") as file:
        file.writelines(json.dumps(line | {"env_steps": n}) + "\n" for n in range(LINES))
    return run


def test_a_resume_holds_no_metrics_until_they_are_asked_for(run):
    headrace.resume(FIXTURES / "format-3")  # for its imports
    tracemalloc.start()
    result = headrace.resume(run)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < LINES * LINE_BYTES / 10
    assert result.summary["status"] == "done"


def test_the_metrics_are_a_plain_list_even_if_the_folder_has_gone(run):
    result = headrace.resume(run)
    expected = read_metrics(run)
    shutil.rmtree(run)
    _, metrics, _ = result
    assert type(metrics) is list
    assert metrics == result[1] == result.metrics == result._replace(policy=None).metrics
    assert metrics == pickle.loads(pickle.dumps(result)).metrics == expected


def test_the_report_keeps_evenly_spaced_lines_and_the_last(run):
    steps = [line["env_steps"] for line in read_run(run, "long").periodic]
    assert steps == [*range(0, LINES, 4), LINES - 1]
