"""Puts what happens in a run into its folder and onto the display."""

import shlex
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from headrace.config.settings import Settings
from headrace.core.errors import RunFailed
from headrace.core.messages import Checkpoint
from headrace.core.roles import KINDS, kind_of
from headrace.monitor.display import Display
from headrace.runs import checkpoints, folder, logs, store
from headrace.runs.checkpoints import Checkpoints
from headrace.runs.lock import Lock
from headrace.runs.logs import Line, Logs
from headrace.runs.store import Place
from headrace.system.background import BackgroundThread
from headrace.system.stopwatch import WakingClock

_RETRY_SECONDS = 5.0
_SLOW_SECONDS = 120.0
_CHECKPOINT = "A checkpoint"
_COUNTS = ("resumes", "evaluations_lost", "failed_saves", "rows_lost_from_replay")


class _Save(NamedTuple):
    candidate: Checkpoint
    eval_return: float | None
    is_last: bool


class Recorder:
    """Holds results back until `release`, since their kernel may yet fail its check.

    `earlier` is the summary of a run that is being resumed.
    """

    def __init__(
        self,
        path: Place,
        lock: Lock,
        settings: Settings,
        display: Display,
        earlier: dict[str, Any] | None = None,
    ) -> None:
        self.path, self._lock, self._settings, self._display = path, lock, settings, display
        self.confirm, self.warn = lock.confirm, display.warn
        self.writer = lock.number + (earlier is not None)  # a run of format 2 took no lock
        self._clock, self._writing_since = WakingClock(_RETRY_SECONDS), 0.0
        self._failing: dict[str, float] = {}  # what cannot be written, and since when
        self._logs = Logs(path, self.writer, self._log_failed)
        self.checkpoints = Checkpoints(path, lock.confirm)
        self.listeners: list[Callable[[Line], object]] = []
        self.is_released = False
        self._lines: list[Line] = []
        self._unsaved: list[_Save] = []
        self._files: dict[str, bytes] = {}
        self._background = BackgroundThread("checkpoints")
        self._writing: tuple[Future[None], list[_Save], dict[str, bytes]] | None = None
        self._retry_at = 0.0
        self._is_summary_due = False
        self._last_cause, self._problem = "", "the store does not answer"
        earlier = earlier or {}
        self._summary = {name: value for name, value in earlier.items() if name != "error"}
        self.restarts = dict.fromkeys(KINDS, 0) | earlier.get("restarts", {})
        self.counts = {name: earlier.get(name, 0) for name in _COUNTS}
        display.begin(self._logs.say)

    @property
    def local(self) -> Path:
        """A folder on this machine, for a library that needs one."""
        return self._logs.local

    def release(self) -> None:
        self.is_released = True
        self._flush_lines()

    def discard(self) -> None:
        self._lines, self._unsaved, self._files = [], [], {}

    def line(self, line: Line) -> None:
        self._lines.append({name: value for name, value in line.items() if value is not None})
        self._flush_lines()

    def _flush_lines(self) -> None:
        self._lock.raise_if_lost()
        while self.is_released and self._lines:
            self._logs.record(line := self._lines.pop(0))
            for listener in self.listeners:
                listener(dict(line))

    def rewind(self, to: Checkpoint | None) -> None:
        point = (to.env_steps, to.gradient_steps) if to else (0, 0)
        self._lines = logs.rewound(self._lines, *point)
        self._logs.rewind(*point)

    def restart(self, name: str, cause: str, at: Line) -> None:
        """`at` holds the run's wall seconds and env steps now."""
        self.restarts[kind_of(name)] += 1
        lines = cause.splitlines()
        brief = lines[-1] if lines[0].startswith("Traceback") else lines[0]
        self._display.say(f"{name} was lost: {brief if brief == self._last_cause else cause}")
        self.line(at | {"restart": name, "cause": brief})
        self._last_cause = brief
        self._is_summary_due = True

    def rows_lost(self, rows: int, why: str) -> None:
        self.counts["rows_lost_from_replay"] += rows
        self._display.say(f"{why}; {rows:,} rows were lost.")

    def checkpoint(self, candidate: Checkpoint, score: float | None, is_last: bool = False) -> None:
        """Of those that wait, only the ones that the folder would keep are held."""
        saves = [*self._unsaved, _Save(candidate, score, is_last)]
        scored = [save for save in saves if save.eval_return is not None]
        best = max(reversed(scored), key=lambda save: save.eval_return or 0, default=None)
        newest = 2 * checkpoints.KEPT  # each comes twice, without its score and with it
        self._unsaved = [s for n, s in enumerate(saves) if s is best or n >= len(saves) - newest]

    def file(self, name: str, data: bytes) -> None:
        self._files[name] = data

    def note(self, **facts: Any) -> None:
        """For summary.json, which is rewritten with each checkpoint."""
        self._summary |= facts

    def summary(self) -> dict[str, Any]:
        final, summary = self.checkpoints.final, dict(self._summary)
        unacknowledged = ((final or {}).get("totals") or {}).get("rows_lost", 0)
        return summary | {
            "eval_return": final and final["eval_return"],
            "best_eval_return": self.checkpoints.best_return,
            "restarts": dict(self.restarts),
            **self.counts,
            "rows_lost": unacknowledged + self.counts["rows_lost_from_replay"],
        }

    def poll(self) -> None:
        self._lock.raise_if_lost()
        self._advance()
        if self._writing and self._clock.now() > self._writing_since + _SLOW_SECONDS:
            self._problem = "the store does not answer"
            self._warn_once(_CHECKPOINT, f"{_CHECKPOINT} is not yet saved: {self._problem}")
        seconds = self._clock.now() - self._failing.get(_CHECKPOINT, float("inf"))
        if seconds > self._settings.stuck_seconds:
            raise RunFailed(f"no checkpoint could be saved for {seconds:.0f} s: {self._problem}.")

    def _advance(self) -> None:
        if self._writing and self._writing[0].done():
            (writing, saves, files), self._writing = self._writing, None
            self._display.note({"best_eval_return": self.checkpoints.best_return})
            try:
                writing.result()
            except OSError as error:
                self._unsaved, self._files = saves + self._unsaved, files | self._files
                self._retry_at = time.monotonic() + _RETRY_SECONDS
                self.save_failed(_CHECKPOINT, error)
            else:
                self.save_worked(_CHECKPOINT)
        has_work = self._is_summary_due or (self.is_released and (self._unsaved or self._files))
        if has_work and not self._writing and time.monotonic() >= self._retry_at:
            saves, files = list[_Save](), dict[str, bytes]()
            if self.is_released:
                saves, self._unsaved, files, self._files = self._unsaved, [], self._files, {}
            self._is_summary_due, self._writing_since = False, self._clock.now()
            self._writing = self._background.submit(self._write, saves, files), saves, files

    def _write(self, saves: list[_Save], files: dict[str, bytes]) -> None:
        """Takes each save off the list once it is made."""
        self._lock.confirm()
        self._logs.upload()
        try:
            while saves:
                self.checkpoints.save(*saves[0])
                del saves[0]
        finally:
            self._write_file(folder.SUMMARY, folder.encoded(self.summary()))
        for name in list(files):
            self._write_file(name, files.pop(name))

    def _write_file(self, name: str, data: bytes) -> None:
        try:
            self._lock.confirm()
            store.write(self.path / name, data)
        except OSError as error:
            self._log_failed(name, error)

    def flush(self, seconds: float, waiting: Callable[[], None] = lambda: None) -> bool:
        """One more try at all that waits. False if a checkpoint is still unsaved."""
        deadline, self._is_summary_due, self._retry_at = time.monotonic() + seconds, True, 0.0
        self._advance()
        while self._writing and time.monotonic() < deadline:
            waiting()
            wait([self._writing[0]], 0.05)
            self._advance()
        return not (self.is_released and self._pending)

    def after_saves(self, errand: Callable[..., None], *args: Any, seconds: float) -> None:
        """Another write to the folder, which is waited for this long."""
        self._lock.raise_if_lost()
        with suppress(TimeoutError):
            self._background.submit(errand, *args).result(seconds)

    @property
    def _pending(self) -> list[_Save]:
        return [*(self._writing[1] if self._writing else ()), *self._unsaved]

    def save_elsewhere(self) -> str:
        """The last resort, when the run's own store has failed. Says what became of the run."""
        problem = f"the last checkpoint could not be saved in {self.path}: {self._problem}."
        with suppress(OSError):
            spare = Path(tempfile.mkdtemp(prefix="headrace-rescued-"))
            try:
                folder.store_settings(spare, self._settings)
                for save in self._pending:
                    Checkpoints(spare).save(*save)
                return f"{problem} It is in {shlex.quote(str(spare))}, which is a run folder too."
            except OSError:
                store.remove(spare)
        return problem

    def save_failed(self, what: str, error: OSError) -> None:
        self.counts["failed_saves"] += 1
        self._problem = store.reason(error)
        self._warn_once(
            what, f"{what} could not be saved: {self._problem}. The last good one stays"
        )

    def save_worked(self, what: str) -> None:
        if self._failing.pop(what, None) is not None:
            self._display.say(f"{what} has been saved again.")

    def _log_failed(self, name: str, error: OSError) -> None:
        self._warn_once(name, f"{name} could not be written: {store.reason(error)}")

    def _warn_once(self, what: str, message: str) -> None:
        if what not in self._failing:
            self._failing[what] = self._clock.now()  # first, since saying writes to a log too
            self._display.warn(f"{message}, and training goes on.")

    def close(self) -> None:
        self._background.close()
        self._logs.close()
