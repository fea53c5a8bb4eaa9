"""The watchdog behind every wait of the tests."""

import subprocess
import sys

import pytest

from tests.waiting import Usage, Watchdog, read_usage


def watch(seconds: int, work: float, idle: float) -> None:
    """Shows a watchdog a steady load for `seconds`. `work` and `idle` are in cores."""
    watchdog = Watchdog(Usage(0, 0, 0), stall_seconds=10, cpu_seconds=100)
    for second in range(1, seconds + 1):
        watchdog.check(Usage(second, second * work, second * idle))


@pytest.mark.parametrize(
    ("work", "idle", "seconds", "message"),
    [
        pytest.param(0.5, 1.5, 20, "no progress for 10 s", id="mostly asleep"),
        pytest.param(0, 0, 10, "no progress for 10 s", id="dead on a busy machine"),
        pytest.param(0.125, 0, 800, "100 s of CPU time", id="starved"),
        pytest.param(2, 62, 50, "100 s of CPU time", id="at work"),
    ],
)
def test_a_wait_ends_at_its_limit_and_no_sooner(work, idle, seconds, message):
    watch(seconds - 1, work, idle)
    with pytest.raises(AssertionError, match=message):
        watch(seconds, work, idle)


def test_the_work_of_a_child_counts_while_it_runs_and_after_it_ends():
    script = "import time\nwhile time.process_time() < 0.2: pass\nprint(flush=True)\ninput()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    before = read_usage().work
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as child:
        child.stdout.readline()
        assert read_usage().work > before + 0.15
        child.communicate(b"\n")
    assert read_usage().work > before + 0.15
