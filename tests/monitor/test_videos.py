import math
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from headrace.monitor.videos import Rollouts
from tests import saved, scenes
from tests.running import started
from tests.waiting import Watchdog, read_usage, wait_for


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (path := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(path))
    monkeypatch.setenv("TMPDIR", str(path))
    return path


@pytest.fixture
def ball(tmp_path):
    settings = {"env": scenes.named("Ball"), "backend": "mjx", "episode_length": 4}
    return saved.run(tmp_path / "run", saved.policy((1,), 1), **settings)


def finish(rollouts: Rollouts) -> None:
    """Its child has the lowest priority, so on a busy machine it may take any time."""
    rollouts.wait(math.inf, Watchdog(read_usage(), stall_seconds=600).poll)


@pytest.mark.slow
def test_it_falls_back_to_the_viewer_and_skips_while_busy(ball, scratch, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "glfw")  # which needs a display
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    rollouts = Rollouts(ball, pytest.fail)
    rollouts.start(1000)
    rollouts.start(2000)
    finish(rollouts)
    rollouts.close()
    ((steps, file),) = rollouts.poll()
    assert (steps, file.suffix) == (1000, ".html")
    assert "Brax visualizer" in file.read_text()
    assert (rollouts.poll(), list(scratch.iterdir())) == ([], [])


@pytest.mark.slow
def test_a_failure_warns_once(tmp_path, scratch):
    warnings = []
    rollouts = Rollouts(tmp_path / "nowhere", warnings.append)
    for steps in (1, 2):
        rollouts.start(steps)
        finish(rollouts)
        rollouts.close()
    assert (rollouts.poll(), list(scratch.iterdir())) == ([], [])
    assert len(warnings) == 1
    assert warnings[0].endswith("nowhere is not a run folder: it does not exist.")


def test_closing_ends_a_rollout_that_is_not_done(ball, scratch):
    before, rollouts = psutil.Process().children(), Rollouts(ball, pytest.fail)
    rollouts.start(1000)
    rollouts.close()
    assert (rollouts.poll(), list(scratch.iterdir())) == ([], [])
    assert set(psutil.Process().children()) <= set(before)


@pytest.mark.slow
def test_the_child_is_nice_has_no_gpu_and_ends_with_a_killed_driver(ball, scratch):
    code = (
        "import sys, time; from headrace.monitor.videos import Rollouts; "
        "rollouts = Rollouts(sys.argv[1], print); rollouts.start(1); time.sleep(600)"
    )
    with started([sys.executable, "-c", code, ball], cwd=Path(__file__).parents[2]) as driver:
        (child,) = wait_for(lambda: driver.processes(with_argument="render"))
        assert (child.nice(), child.environ()["CUDA_VISIBLE_DEVICES"]) == (19, "")
        child.suspend()  # so that it cannot end by finishing
        driver.kill()
        wait_for(lambda: not driver.processes())
    assert list(scratch.iterdir()) == []
