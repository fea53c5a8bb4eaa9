"""Renders videos during training, each with `headrace render` at the lowest CPU priority."""

import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from headrace.runs.store import Place
from headrace.system.child import Child, Parent
from headrace.system.processes import cpu_only

logger = logging.getLogger(__name__)

_SUFFIXES = (".mp4", ".gif", ".html")  # the best first
_LONGEST_SECONDS = 3600.0
_POLL_SECONDS = 0.1
_LOG = "render.log"
_SOFTWARE_OPENGL = {"LIBGL_ALWAYS_SOFTWARE": "1", "LP_NUM_THREADS": "0"}


class Video(NamedTuple):
    env_steps: int  # as given to `start`
    file: Path


class _Job(NamedTuple):
    child: Child
    env_steps: int
    stem: Path  # the file without its suffix, in a scratch folder of its own
    deadline: float


class VideoRenderer:
    """Renders one video at a time. It warns of the first failure, and raises none.

    One thread calls it. A file that `poll` returns lasts until the next `start`, `poll` or `close`.
    """

    def __init__(self, run_path: Place) -> None:
        self._run_path = run_path
        self._job: _Job | None = None
        self._finished: list[Video] = []
        self._returned: list[Video] = []
        self._has_warned = False
        self._scratch_folders: set[Path] = set()
        weakref.finalize(self, _remove_all, self._scratch_folders)

    def start(self, env_steps: int) -> None:
        """Render the run's `final` checkpoint, unless the last video is still being rendered."""
        self._collect()
        if self._job:
            return
        try:
            scratch = Path(tempfile.mkdtemp(prefix="headrace-video-"))
            self._scratch_folders.add(scratch)
            stem = scratch / str(env_steps)
            with (scratch / _LOG).open("wb") as log:
                child = Child(
                    _render,
                    str(self._run_path),
                    stem,
                    variables=cpu_only(threads=1) | _SOFTWARE_OPENGL,
                    stdout=log,
                    stderr=log,
                    new_session=False,  # Linux shares cores out by session, which would undo `nice`
                )
        except OSError as error:
            self._warn(str(error))
            return
        self._job = _Job(child, env_steps, stem, time.monotonic() + _LONGEST_SECONDS)

    def poll(self) -> list[Video]:
        """The videos that have been finished since the last call."""
        self._collect()
        videos = self._finished
        self._finished = []
        self._returned += videos
        return videos

    def wait(self, seconds: float, while_waiting: Callable[[], None]) -> None:
        """Wait at most `seconds` for the video that is being rendered."""
        deadline = time.monotonic() + seconds
        while self._job and self._job.child.status is None and time.monotonic() < deadline:
            while_waiting()
            time.sleep(_POLL_SECONDS)

    def close(self) -> None:
        """Drop the video that is being rendered. `poll` still returns one that was finished."""
        try:
            self._collect()
        finally:
            if job := self._job:
                self._job = None
                job.child.kill()
                self._remove(job.stem.parent)

    def _collect(self) -> None:
        """Remove the files that were returned, and take the result of a job that is over."""
        for video in self._returned:
            self._remove(video.file.parent)
        self._returned = []
        job = self._job
        if job is None:
            return
        status = job.child.status
        if status is None and time.monotonic() < job.deadline:
            return
        self._job = None
        job.child.kill()
        for suffix in _SUFFIXES:
            file = job.stem.with_suffix(suffix)
            if file.exists():
                self._finished.append(Video(job.env_steps, file))
                return
        if status is None:
            self._warn(f"it took over {_LONGEST_SECONDS:,.0f} s.")
        else:
            self._warn(_failure_cause(job.stem.with_name(_LOG), status))
        self._remove(job.stem.parent)

    def _remove(self, scratch: Path) -> None:
        shutil.rmtree(scratch, ignore_errors=True)
        self._scratch_folders.discard(scratch)

    def _warn(self, cause: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            logger.warning("A video could not be rendered, and training goes on: %s", cause)


def _remove_all(folders: set[Path]) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


def _failure_cause(log: Path, status: int) -> str:
    """The most telling line of a failed job's log. Best is an error that is not about a format."""
    lines = log.read_text(errors="replace").strip().splitlines() if log.exists() else []
    errors = [line.removeprefix("headrace: ") for line in lines if line.startswith("headrace: ")]
    for error in errors:
        if not error.startswith("out: "):
            return error
    if errors:
        return errors[0]
    return lines[-1] if lines else f"its process ended with {status}."


def _render(parent: Parent, run_path: str, stem: Path) -> None:
    """In the child: try each format in turn. If the driver goes, end the whole process group."""
    scratch = stem.parent

    def end_with_driver() -> None:
        shutil.rmtree(scratch, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)

    os.nice(19)
    parent.when_gone(end_with_driver)
    os.environ.update(PYTHONPATH=os.pathsep.join(sys.path), TMPDIR=str(scratch))
    for suffix in _SUFFIXES:
        arguments = ["render", "--out", f"{stem}{suffix}", "--", run_path]
        if subprocess.run([sys.executable, "-m", "headrace", *arguments]).returncode == 0:
            return
    sys.exit(1)
