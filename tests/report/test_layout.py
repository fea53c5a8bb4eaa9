"""The whole page is safe to open, and a browser draws it offline."""

import re
import shutil
import subprocess

import pytest

from headrace.report import page
from tests.report.helpers import ParsedPage, evaluations, line, write_run
from tests.running import started
from tests.saved import FIXTURES

MARKUP = "</script><img src=x onerror=alert(1)><!--<b>"


@pytest.fixture
def marked_up(tmp_path):
    """A run with HTML in every text that a user controls."""
    lines = [
        *evaluations(1, 2),
        line(9, **{f"env/{MARKUP}": 1}),
        line(9, restart=MARKUP, cause=MARKUP),
    ]
    summary = {"status": "failed", "error": MARKUP, "engine": MARKUP}
    return write_run(tmp_path / "<b>&amp;", lines, summary, env=MARKUP, env_args={MARKUP: MARKUP})


def test_users_text_stays_text(marked_up):
    parsed = ParsedPage(page([marked_up]))
    assert not {"img", "b"} & set(parsed.tags)
    assert parsed.charts[MARKUP]["traces"][0]["name"] == "&lt;b&gt;&amp;amp;"
    assert ["env", MARKUP] in parsed.rows


def test_the_curriculum_and_each_reward_term_get_a_chart(tmp_path):
    lines = [line(100 * n, **{"curriculum/level": n, "env/reward/pose": -n}) for n in (1, 2, 3)]
    charts = ParsedPage(page([write_run(tmp_path, lines)])).charts
    assert charts["curriculum/level"]["traces"][0]["y"] == [1, 2, 3]
    assert charts["reward/pose"]["traces"][0]["y"] == [-1, -2, -3]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="it needs Chromium")
def test_chromium_draws_every_chart_with_no_network_and_no_console_message(tmp_path, marked_up):
    offline = ["unshare", "--net", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.run([*offline, "true"]).returncode:
        pytest.skip("it needs a network namespace")
    file = tmp_path / "report.html"
    file.write_text(page([FIXTURES / "format-1", FIXTURES / "format-2", marked_up]), "utf-8")
    flags = (
        "--headless --no-sandbox --disable-gpu --no-first-run --disable-background-networking "
        "--disable-component-update --enable-logging=stderr --dump-dom"
    )
    command = [*offline, "chromium", *flags.split(), f"--user-data-dir={tmp_path}/profile", file]
    with started(command) as job:
        stdout, stderr = job.finish()
    messages = [text for text in stderr.splitlines() if ":CONSOLE" in text]
    assert [text for text in messages if "source: chrome" not in text] == []
    dom = re.sub(r"(?s)<script.*?</script>", "", stdout)
    charts = dom.split("<figure>")[1:]
    assert len(charts) == len(ParsedPage(file.read_text("utf-8")).charts)
    assert all('class="point"' in chart for chart in charts)
    assert "<img" not in dom
