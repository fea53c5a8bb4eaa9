"""`headrace report`: its charts, its verdict, and the runs that it can read."""

import json
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from headrace.cli.main import main
from headrace.config.settings import Settings
from headrace.report import page
from headrace.report.groups import read_groups
from headrace.report.verdict import verdict
from headrace.runs import folder
from tests.running import started
from tests.saved import FIXTURES, new_run

MARKUP = "</script><img src=x onerror=alert(1)><!--<b>"


def write_run(path, lines=(), summary=None, **settings):
    """Makes a run folder with these metrics, without training."""
    new_run(Settings(**{"env": "ant", "out": str(path)} | settings))
    (path / "metrics.jsonl").write_text("".join(json.dumps(each) + "\n" for each in lines))
    folder.write_json(path / "summary.json", {"status": "done"} | (summary or {}))
    return path


def line(steps, seconds=None, **figures):
    return {"wall_seconds": seconds or steps / 100, "env_steps": steps, **figures}


def evaluation(steps, value, seconds=None):
    return line(steps, seconds, eval_env_steps=steps, eval_return=value, eval_return_std=0.0)


def evaluations(*values):
    return [evaluation(1000 * n, value) for n, value in enumerate(values)]


def verdict_text(*paths):
    (group,) = read_groups(paths)
    return " ".join(verdict(group.runs))


class ParsedPage(HTMLParser):
    """A page as a browser would parse it: its tags, text, table rows and charts by title."""

    def __init__(self, text):
        super().__init__()
        self.tags = []
        self.texts = []
        self.rows = []
        self.charts = {}
        self.feed(text)

    def handle_starttag(self, name, attributes):
        self.tags.append(name)
        self.is_json = ("type", "application/json") in attributes
        if name in ("tr", "details"):
            self.rows.append([])

    def handle_data(self, text):
        if self.is_json:
            self.charts[self.texts[-1]] = json.loads(text)
        elif self.tags[-1] not in ("script", "style"):
            self.texts.append(text)
            if self.rows and "script" not in self.tags[-2:]:
                self.rows[-1].append(text)


def test_seeds_are_one_band_and_other_settings_stand_beside_it(tmp_path):
    (tmp_path / "group").mkdir()
    (tmp_path / "group" / "seeds.json").write_text("{}")
    write_run(tmp_path / "group" / "seed-1", evaluations(0, 10), seed=1)
    write_run(tmp_path / "group" / "seed-2", evaluations(2, 20), seed=2)
    write_run(tmp_path / "later", evaluations(4, 60), seed=3)
    write_run(tmp_path / "other", evaluations(1, 5), seed=3, batch_size=64)
    parsed = ParsedPage(
        page([tmp_path / name for name in ("group", "later", "other", "group/seed-1")])
    )
    band, mean, other = parsed.charts["Against steps"]["traces"]
    assert (band["x"], band["y"]) == ([0, 1000, 1000, 0], [4, 60, 10, 0])
    assert (mean["name"], mean["y"], other["y"]) == ("group, later", [2, 30], [1, 5])
    assert parsed.charts["Against time"]["traces"][1]["x"] == [0, 10]
    start = parsed.rows.index(["Setting that differs", "group, later", "other"])
    assert parsed.rows[start + 1 : start + 4] == [
        ["seed", "1,2,3", "3"],
        ["batch_size", "512", "64"],
        ["Settings in common"],
    ]
    assert "3 of 3 seeds finished, with a return of 30 ± 26.5 (from 10 to 60)." in parsed.texts


def shares(learner, actors, /, **waits):
    return {"learner_busy": learner, "actors_busy": actors, **waits}


@pytest.mark.parametrize(
    ("figures", "settings", "sentence"),
    [
        (  # 2 actors feed 38% of the learner's time, so 100% takes 5.3
            shares(0.38, 1, actors=2, learner_wait_actors=0.62, learner_wait_replay=0),
            {},
            "waited for data 62% of the time; about 5 actors would feed it",
        ),
        (shares(0.25, 1, bottleneck="actors"), {}, "data 75% of the time; about 4 actors"),
        (shares(0.95, 0.2, actors=8), {}, "The 8 actors were busy 20% of the time; 2 would do"),
        (shares(0.95, 0.2), {}, "more actors would not help"),
        (shares(0.3, 0.4, bottleneck="replay"), {}, "replay 70% of the time; try `--shards 2`"),
        (
            shares(0.3, 0.4, learner_wait_actors=0.1, learner_wait_replay=0.6, replay_busy=0.1),
            {},
            "replay 60% of the time; try `--prefetch 4`",
        ),
        (shares(0.3, 0.2, actors_wait_replay=0.8), {}, "Actors waited for replay 80%"),
        (shares(0.3, 0.3), {}, "Try a larger `--chunk-steps`"),
        (shares(0.4, 0.6), {"algo": "ppo", "max_lag": 0}, "`--max-lag 1` would let the two"),
        (shares(0.4, 0.6), {"in_process": True}, "Drop `--in-process`"),
    ],
)
def test_the_verdict_names_the_bottleneck_and_its_remedy(tmp_path, figures, settings, sentence):
    assert sentence in verdict_text(write_run(tmp_path, [line(1000, **figures)], **settings))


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


@pytest.fixture
def marked_up(tmp_path):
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


def test_the_command_reads_every_format_and_loads_no_simulator(tmp_path):
    out = tmp_path / "new" / "report.html"
    code = (
        "import sys; from headrace.cli.main import main; assert main() == 0; "
        "assert not {'jax', 'ray', 'brax', 'mujoco'} & set(sys.modules)"
    )
    runs = [FIXTURES / "format-1", FIXTURES / "format-2"]
    subprocess.run([sys.executable, "-c", code, "report", *runs, "--out", out], check=True)
    first, second = ParsedPage(out.read_text("utf-8")).charts["Against steps"]["traces"]
    assert (first["y"], second["y"]) == ([73, 9.5, 9], [70.5, 60, 71.5, 79])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere --out a.html", "nowhere is not a run folder: it does not exist"),
        ("run --out a.pdf", "must end in .html"),
        ("run --out run/run.json/a.html", "not a folder that you can write to"),
        ("run --out s3://bucket/a.html", "is a URL"),
        ("run", "required: --out"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, monkeypatch, capsys, arguments, message):
    write_run(tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    assert main(["report", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert os.listdir() == ["run"]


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
