"""Ends a private Ray's processes when its driver ends, even by SIGKILL.

Some of them would otherwise linger for a minute. The reaper is a small process that waits for the
driver's pipe to close. It knows the run's processes by a random mark in their environment.
"""

import contextlib
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator

import psutil

MARK = "HEADRACE_RUN_MARK"
_SECONDS = 10.0


@contextlib.contextmanager
def watching(mark: str, scratch: str) -> Iterator[None]:
    # -P keeps this folder's module names from hiding the standard library's.
    command = [sys.executable, "-P", __file__, mark, scratch]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield  # leaving closes the pipe and waits


def _kill_marked(mark: str) -> int:
    killed = 0
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get(MARK) == mark:
                process.kill()
                killed += 1
    return killed


if __name__ == "__main__":
    sys.stdin.buffer.read()
    deadline = time.monotonic() + _SECONDS
    while _kill_marked(sys.argv[1]) and time.monotonic() < deadline:
        time.sleep(0.05)
    shutil.rmtree(sys.argv[2], ignore_errors=True)
