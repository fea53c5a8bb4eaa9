"""Waiting for a test's processes for as long as they make progress, however busy the machine is."""

import time
from collections.abc import Callable
from contextlib import suppress
from subprocess import Popen
from typing import NamedTuple

import psutil

_POLL_SECONDS = 0.1
_SAMPLE_SECONDS = 1.0


class Usage(NamedTuple):
    """Running totals, in seconds."""

    wall: float
    work: float  # the CPU time of this process's descendants, with those that have ended
    idle: float  # the CPU time that nothing on the machine used


def read_usage() -> Usage:
    """The totals at this moment."""
    this = psutil.Process()
    own = this.cpu_times()
    work = own.children_user + own.children_system
    for process in this.children(recursive=True):
        with suppress(psutil.Error):
            times = process.cpu_times()
            work += times.user + times.system + times.children_user + times.children_system
    return Usage(time.monotonic(), work, psutil.cpu_times().idle)


class Watchdog:
    """Fails a wait whose processes stall for `stall_seconds`, or need more than `cpu_seconds`.

    They stall while they leave a free core unused, or do not run at all. Time in which they work,
    or queue for a core behind other tests, does not count.
    """

    def __init__(self, start: Usage, stall_seconds: float, cpu_seconds: float = 1800) -> None:
        self._last = start
        self._stall_limit = stall_seconds
        self._cpu_limit = cpu_seconds
        self._stalled = 0.0
        self._worked = 0.0

    def poll(self) -> None:
        """Checks the real usage, once a second at most."""
        if time.monotonic() >= self._last.wall + _SAMPLE_SECONDS:
            self.check(read_usage())

    def check(self, now: Usage) -> None:
        """Counts the time since the last check, and fails if a limit is passed."""
        elapsed = now.wall - self._last.wall
        work = max(now.work - self._last.work, 0)  # an orphan takes its total out of the sum
        unused = max(elapsed - work, 0)
        if work:
            unused = min(unused, now.idle - self._last.idle)
        self._last = now
        self._stalled += unused
        self._worked += work
        assert self._stalled < self._stall_limit, f"no progress for {self._stalled:.0f} s"
        assert self._worked < self._cpu_limit, f"not done after {self._worked:.0f} s of CPU time"


def wait_for[T](condition: Callable[[], T], seconds: float = 120) -> T:
    """The first true result of `condition`. The test's processes may stall for `seconds` in all."""
    watchdog = Watchdog(read_usage(), seconds)
    while not (result := condition()):
        watchdog.poll()
        time.sleep(_POLL_SECONDS)
    return result


def exit_status(process: Popen, seconds: float = 300) -> int:
    """Waits for a process whose output does not go to a pipe."""
    wait_for(lambda: process.poll() is not None, seconds)
    return process.returncode
