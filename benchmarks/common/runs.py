"""Starts `headrace train` as a user would, and reads what it wrote."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from headrace.core.events import MetricsLine
from headrace.runs.logs import read_metrics

CHECKOUT = Path(__file__).resolve().parents[2]
HEADRACE = (sys.executable, "-m", "headrace")
_ON_TWO_CORES = ("--device=cpu", "--actors=1")


def train_command(env: str, out: Path, *flags: str) -> list[str]:
    return [*HEADRACE, "train", f"--env={env}", f"--out={out}", *flags]


def read_summary(out: Path) -> dict[str, Any]:
    return json.loads((out / "summary.json").read_text())


def unpack(commit: str, folder: Path) -> Path:
    """Writes the package as it was at a commit into a new folder."""
    archive = subprocess.check_output(["git", "archive", commit, "headrace"], cwd=CHECKOUT)
    folder.mkdir()
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder


class LiveRun:
    """A run that is being watched while it trains. Making one waits for its first update."""

    def __init__(self, process: psutil.Popen, out: Path, started: float) -> None:
        self.process = process
        self.started = started  # by `time.time()`; a line's `wall_seconds` counts from here
        self._out = out
        while not (lines := self._lines_with_updates()):
            assert process.poll() is None, "the run has ended"
            time.sleep(0.5)
        self._first_line = len(lines) - 1

    def lines(self) -> list[MetricsLine]:
        """Its lines of progress, from the one that ended the wait."""
        return self._lines_with_updates()[self._first_line :]

    def _lines_with_updates(self) -> list[MetricsLine]:
        return [line for line in read_metrics(self._out) if line.get("gradient_steps")]


@contextmanager
def live_run(env: str, *flags: str) -> Iterator[LiveRun]:
    """Trains on the CPU with one actor, in a temporary folder, until the context ends."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "run")
        command = train_command(env, out, *_ON_TWO_CORES, *flags, "--seconds=900")
        started = time.time()
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                yield LiveRun(process, out, started)
            finally:
                process.terminate()
