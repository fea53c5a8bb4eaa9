"""Rollouts during training, each rendered by `headrace render` in a process that yields the CPU."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from headrace.system.processes import cpu_only, python_calling, when_parent_ends

_SUFFIXES = (".mp4", ".gif", ".html")  # the best first
_LONGEST_SECONDS = 3600.0
_LOG = "render.log"
_RUN, _STEM = "HEADRACE_ROLLOUT_RUN", "HEADRACE_ROLLOUT_STEM"
_SOFTWARE_OPENGL = {"LIBGL_ALWAYS_SOFTWARE": "1", "LP_NUM_THREADS": "0"}


class _Job(NamedTuple):
    child: subprocess.Popen[bytes]
    env_steps: int
    stem: Path  # the file, less its suffix
    deadline: float


class Rollouts:
    """A failure only warns. A file that `poll` gives stays until the next call of any method."""

    def __init__(self, run_path: Any, say: Callable[[str], None]) -> None:
        self._run, self._say = run_path, say
        self._job: _Job | None = None
        self._finished: list[tuple[int, Path]] = []
        self._handed_out: list[Path] = []
        self._warned = False
        self._folders: set[Path] = set()
        weakref.finalize(self, _remove, self._folders, self._folders)

    def start(self, env_steps: int) -> None:
        """Renders the run's `final` checkpoint, unless the last one is still being rendered."""
        self._collect()
        if self._job:
            return
        try:
            stem = Path(tempfile.mkdtemp(prefix="headrace-rollout-"), str(env_steps))
            self._folders.add(stem.parent)
            orders = {_RUN: str(self._run), _STEM: str(stem)}
            with stem.with_name(_LOG).open("wb") as log:
                child = subprocess.Popen(
                    python_calling(serve),
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    env=os.environ | cpu_only(threads=1) | _SOFTWARE_OPENGL | orders,
                    process_group=0,  # Ctrl-C is for the driver; a new session would undo `nice`
                )
        except OSError as error:
            self._warn(str(error))
            return
        self._job = _Job(child, env_steps, stem, time.monotonic() + _LONGEST_SECONDS)

    def poll(self) -> list[tuple[int, Path]]:
        """The rollouts finished since the last call, with the env steps given to `start`."""
        self._collect()
        finished, self._finished = self._finished, []
        self._handed_out += [file.parent for _, file in finished]
        return finished

    def wait(self, seconds: float, waiting: Callable[[], None]) -> None:
        deadline = time.monotonic() + seconds
        while self._job and self._job.child.poll() is None and time.monotonic() < deadline:
            waiting()
            time.sleep(0.1)

    def close(self) -> None:
        """Ends the rollout in hand. `poll` still gives the file of one that had finished."""
        try:
            self._collect()
        finally:
            if self._job:
                _remove(self._folders, [self._end().stem.parent])

    def _collect(self) -> None:
        _remove(self._folders, self._handed_out)
        self._handed_out = []
        if self._job is None:
            return
        status = self._job.child.poll()
        if status is None and time.monotonic() < self._job.deadline:
            return
        _, env_steps, stem, _ = self._end()
        for suffix in _SUFFIXES:
            if (file := stem.with_suffix(suffix)).exists():
                self._finished.append((env_steps, file))
                return
        overdue = f"it took over {_LONGEST_SECONDS:,.0f} s."
        self._warn(overdue if status is None else _cause(stem.with_name(_LOG), status))
        _remove(self._folders, [stem.parent])

    def _end(self) -> _Job:
        job, self._job = self._job, None
        assert job is not None
        assert job.child.stdin is not None
        with contextlib.suppress(OSError):  # they have all ended
            os.killpg(job.child.pid, signal.SIGKILL)
        job.child.stdin.close()
        job.child.wait()
        return job

    def _warn(self, cause: str) -> None:
        if not self._warned:
            self._warned = True
            self._say(f"A rollout could not be rendered, and training goes on: {cause}")


def _remove(known: set[Path], folders: Iterable[Path]) -> None:
    for folder in list(folders):
        shutil.rmtree(folder, ignore_errors=True)
        known.discard(folder)


def _cause(log: Path, status: int) -> str:
    """A refusal that no other format would get round, if there is one."""
    lines = log.read_text(errors="replace").strip().splitlines() if log.exists() else []
    refusals = [line.removeprefix("headrace: ") for line in lines if line.startswith("headrace: ")]
    not_of_format = [line for line in refusals if not line.startswith("out: ")]
    return (not_of_format or refusals or lines[-1:] or [f"its process ended with {status}."])[0]


def serve() -> None:
    """Tries each format in turn. It leads a process group, which it ends if the driver goes."""
    run, stem = os.environ[_RUN], os.environ[_STEM]
    scratch = str(Path(stem).parent)

    def end_with_driver() -> None:
        shutil.rmtree(scratch, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)

    os.nice(19)
    when_parent_ends(end_with_driver)
    os.environ.update(PYTHONPATH=os.pathsep.join(sys.path), TMPDIR=scratch)
    for suffix in _SUFFIXES:
        command = [sys.executable, "-m", "headrace", "render", "--out", stem + suffix, "--", run]
        if subprocess.run(command, stdin=subprocess.DEVNULL).returncode == 0:
            return
    sys.exit(1)
