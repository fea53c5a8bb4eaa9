"""The report, the callback, rollouts and W&B, as a run gives them."""

import sys

import pytest

import headrace
from headrace.launch.outputs import Waits
from headrace.runs import checkpoints
from tests.launch.hooks import train_with
from tests.running import TOY, started, summary, train


@pytest.mark.slow
def test_progress_sees_every_line_and_every_run_leaves_a_report(tmp_path):
    lines = []
    result = train(tmp_path, progress=lines.append, steps=3000)
    assert lines == result.metrics
    assert "3.07k steps" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_a_callback_that_raises_stops_and_saves_and_a_users_own_page_stays(tmp_path):
    def enough(line):
        if line.get("eval_env_steps"):
            raise StopIteration("enough")

    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(StopIteration):
        train(tmp_path, progress=enough, steps="1G")
    assert (summary(tmp_path)["status"], summary(tmp_path)["error"]) == ("failed", "enough")
    assert checkpoints.load(tmp_path).env_steps >= 2000
    assert (tmp_path / "report.html").read_text() == "mine"


@pytest.mark.slow
def test_rollouts_reach_the_folder_and_a_resume_goes_on_in_the_same_wandb_run(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "client"))
    out = tmp_path / "run"
    # The renderer has the lowest priority, so other tests may hold it up for long.
    waits = Waits(for_last_video=1800)
    settings = {"env": "inverted_pendulum", "steps": 1024, "render_every": 1000, "wandb": "trial"}
    first = train_with(out, waits=waits, **settings)
    assert [path.stem for path in (out / "rollouts").iterdir()] == ["1024"]
    second = headrace.resume(out, steps=1280)
    assert first["wandb_id"] == second.summary["wandb_id"]
    folders = sorted(out.glob(f"wandb/offline-run-*-{first['wandb_id']}"))
    assert len(folders) == 2
    assert len(list(folders[0].glob("files/media/*/rollout*"))) == 1


@pytest.mark.slow
@pytest.mark.exhaustive
def test_inside_a_programs_own_ray_it_trains_twice_and_leaves_that_ray_as_it_was(tmp_path):
    script = f"""
import time, ray, headrace
from headrace.launch.runtime.ray import private_ray
from headrace.launch.plan import Placement
with private_ray.private(Placement(1, 1, "cpu", 1, 10**8)):
    mine = ray.put(7)
    headrace.train(**{TOY!r}, steps=512, out="run")
    assert headrace.resume("run", steps=1024).summary["env_steps"] == 1024
    assert ray.get(mine) == 7
    while ray.available_resources().get("CPU") != 4:
        time.sleep(0.1)
    assert {{actor["State"] for actor in ray._private.state.actors().values()}} == {{"DEAD"}}
"""
    with started([sys.executable, "-c", script], cwd=tmp_path) as job:
        assert "on a Ray cluster (already joined)" in job.finish()[0]
