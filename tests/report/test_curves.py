"""Which points of the metrics the charts show."""

import pytest

from headrace.report import page
from tests.report.helpers import ParsedPage, evaluation, evaluations, line, write_run


def test_steps_that_a_resume_repeats_replace_the_lost_ones(tmp_path):
    write_run(
        tmp_path,
        [
            *evaluations(0, 1, 2, 3),
            evaluation(2000, 20, seconds=40),
            evaluation(3000, 30, seconds=50),
        ],
    )
    charts = ParsedPage(page([tmp_path])).charts
    assert charts["Against steps"]["traces"][0]["y"] == [0, 1, 20, 30]
    assert charts["Against time"]["traces"][0]["y"] == [0, 1, 2, 3, 20, 30]


def test_a_long_run_is_thinned_and_keeps_its_ends(tmp_path):
    write_run(tmp_path, [line(n, value=2 * n) for n in range(1, 100_001)])
    (trace,) = ParsedPage(page([tmp_path])).charts["Value"]["traces"]
    assert (len(trace["x"]), trace["x"][0], trace["x"][-1]) == (400, 1, 100_000)
    assert trace["y"] == pytest.approx([2 * x for x in trace["x"]], rel=1e-4)
