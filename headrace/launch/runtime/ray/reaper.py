"""Ends a private Ray's processes when its driver ends, even by SIGKILL.

Some of them would otherwise linger for a minute. The reaper is a small child process that waits for
the driver to go. It knows the run's processes by a random mark in their environment.
"""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from headrace.system.child import Child, Parent

MARK = "HEADRACE_RUN_MARK"  # the variable that holds the mark

_KILL_SECONDS = 10.0
_PAUSE_SECONDS = 0.05


@contextmanager
def watching(mark: str, scratch: str) -> Iterator[None]:
    """When the block or this process ends, kill the marked processes and remove `scratch`."""
    child = Child(_reap, mark, scratch)
    try:
        yield
    finally:
        child.hang_up()
        child.wait()


def _reap(parent: Parent, mark: str, scratch: str) -> None:
    parent.wait_until_gone()
    deadline = time.monotonic() + _KILL_SECONDS
    while _kill_marked(mark) and time.monotonic() < deadline:
        time.sleep(_PAUSE_SECONDS)
    shutil.rmtree(scratch, ignore_errors=True)


def _kill_marked(mark: str) -> int:
    killed = 0
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == mark:
                process.kill()
                killed += 1
    return killed
