"""The report reads runs that were killed, or have only begun."""

from headrace.config.settings import Settings
from headrace.report import page
from tests.report.helpers import ParsedPage, evaluations, line, verdict_text, write_run
from tests.saved import new_run


def test_a_killed_run_is_read_from_its_whole_lines(tmp_path):
    lines = [*evaluations(1, 7), line(1500, critic_loss=float("nan")), line(2000, critic_loss=2)]
    write_run(tmp_path, lines, {"status": "running", "env_steps": 0, "wall_seconds": 0})
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write('{"wall_seconds": 22, "env_st')
    ending = "or was killed, after 2k steps in 20 s. Its last evaluation gave a return of 7."
    assert ending in verdict_text(tmp_path)
    assert ParsedPage(page([tmp_path])).charts["Critic loss"]["traces"][0]["y"] == [2]


def test_a_run_that_has_only_begun_has_a_page(tmp_path):
    new_run(Settings(env="ant", out=str(tmp_path)))
    assert "No policy has been evaluated." in ParsedPage(page([tmp_path])).texts
