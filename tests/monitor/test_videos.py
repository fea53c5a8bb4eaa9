import math
import sys
import tempfile

import psutil
import pytest

from headrace.monitor.videos import VideoRenderer
from tests import saved, scenes
from tests.paths import ROOT
from tests.running import started
from tests.waiting import Watchdog, read_usage, wait_for


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    path = tmp_path / "scratch"
    path.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(path))
    monkeypatch.setenv("TMPDIR", str(path))
    return path


@pytest.fixture
def ball(tmp_path):
    settings = {"env": scenes.named("Ball"), "backend": "mjx", "episode_length": 4}
    return saved.run(tmp_path / "run", saved.policy((1,), 1), **settings)


def finish(renderer: VideoRenderer) -> None:
    """Its child has the lowest priority, so on a busy machine it may take any time."""
    renderer.wait(math.inf, Watchdog(read_usage(), stall_seconds=600).poll)


@pytest.mark.slow
def test_it_falls_back_to_the_viewer_and_skips_while_busy(ball, scratch, monkeypatch, caplog):
    monkeypatch.setenv("MUJOCO_GL", "glfw")  # which needs a display
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    renderer = VideoRenderer(ball)
    renderer.start(1000)
    renderer.start(2000)
    finish(renderer)
    renderer.close()
    ((steps, file),) = renderer.poll()
    assert (steps, file.suffix) == (1000, ".html")
    assert "Brax visualizer" in file.read_text()
    assert caplog.messages == []
    assert (renderer.poll(), list(scratch.iterdir())) == ([], [])


@pytest.mark.slow
def test_a_failure_warns_once(tmp_path, scratch, caplog):
    renderer = VideoRenderer(tmp_path / "nowhere")
    for steps in (1, 2):
        renderer.start(steps)
        finish(renderer)
        renderer.close()
    assert (renderer.poll(), list(scratch.iterdir())) == ([], [])
    [warning] = caplog.messages
    assert warning.endswith("nowhere is not a run folder: it does not exist.")


def test_closing_ends_a_video_that_is_not_done(ball, scratch, caplog):
    before = psutil.Process().children()
    renderer = VideoRenderer(ball)
    renderer.start(1000)
    renderer.close()
    assert (renderer.poll(), list(scratch.iterdir())) == ([], [])
    assert set(psutil.Process().children()) <= set(before)
    assert caplog.messages == []


@pytest.mark.slow
def test_the_child_is_nice_has_no_gpu_and_ends_with_a_killed_driver(ball, scratch):
    code = (
        "import sys, time; from headrace.monitor.videos import VideoRenderer; "
        "renderer = VideoRenderer(sys.argv[1]); renderer.start(1); time.sleep(600)"
    )
    with started([sys.executable, "-c", code, ball], cwd=ROOT) as driver:
        (child,) = wait_for(lambda: driver.processes(with_argument="render"))
        assert (child.nice(), child.environ()["CUDA_VISIBLE_DEVICES"]) == (19, "")
        child.suspend()  # so that it cannot end by finishing
        driver.kill()
        wait_for(lambda: not driver.processes())
    assert list(scratch.iterdir()) == []
