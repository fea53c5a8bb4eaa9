"""Which trials a search proposes and stops, with runs whose results are given."""

import pytest

from headrace.config.settings import Settings
from headrace.core.errors import RunFailed
from headrace.report.sweep import Outcome, Status, page
from headrace.runs import folder
from headrace.tools.sweep.search import Search
from headrace.tools.sweep.space import read_space
from tests.report.helpers import ParsedPage


@pytest.fixture
def search(tmp_path):
    (tmp_path / "s.toml").write_text('env = "ant"\n[sweep]\ndiscount = { low = 0.5, high = 1 }')
    space = read_space(tmp_path / "s.toml")
    return lambda: Search(tmp_path, space, Settings(env="ant", steps=100, discount=0.75))


def play(job, value):
    """Returns the steps at which the job was stopped, or None."""
    for steps in range(0, 100, 10):
        if job.should_stop({"eval_env_steps": steps, "eval_wall_seconds": 0, "eval_return": value}):
            job.was_stopped = True
            job.on_end(job, "it was stopped")
            return steps
    job.path.mkdir()
    folder.write_json(job.path / folder.SUMMARY, {"status": "done", "eval_return": value})
    return job.on_end(job, None)


def test_a_trial_below_the_median_is_stopped_early_and_cannot_be_best(search):
    jobs = search().jobs(6)
    stops = [play(job, value) for job, value in zip(jobs, [1, 5, 3, 4, 2, 6], strict=True)]
    assert stops == [None, None, None, None, 30, None]
    outcome = Outcome(search().results(), {7: 5.0, 8: 7.0})
    assert [trial.number for trial in outcome.ranked] == [5, 1, 3, 2, 0, 4]
    assert outcome.ranked[-1].status is Status.PRUNED
    parsed = ParsedPage(page("<b>", outcome, []))
    assert parsed.charts["discount"]["traces"][0]["y"] == [1, 5, 3, 4, 2, 6]
    assert "On 2 fresh seeds its settings give 6 ± 1.41." in parsed.texts
    assert "<b>" in parsed.texts


def test_the_first_trial_is_the_preset_and_each_has_its_own_seed(search):
    jobs = list(search().jobs(3))
    assert jobs[0].overrides["discount"] == 0.75
    assert [job.overrides["seed"] for job in jobs] == [0, 1, 2]


def test_a_search_that_was_cut_short_goes_on_with_the_same_trial_and_then_new_ones(search):
    done, cut_short, *_ = list(search().jobs(2))
    play(done, 1)
    again, new = search().jobs(3)
    assert (again.path, again.overrides) == (cut_short.path, cut_short.overrides)
    assert new.overrides["discount"] != cut_short.overrides["discount"]


def test_a_search_whose_trials_all_fail_gives_up(search):
    jobs = list(search().jobs(5))
    for job in jobs[:4]:
        job.on_end(job, "no such joint")
    with pytest.raises(RunFailed, match=r"first 5 trials failed. The last: no such joint"):
        jobs[4].on_end(jobs[4], "no such joint")
