"""Writes checkpoints, summary.json and other files to the run folder, off the driver's thread."""

import logging
import shlex
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

from headrace.config.settings import Settings
from headrace.core.errors import RunFailed
from headrace.core.events import (
    CheckpointsSaved,
    CheckpointTaken,
    EngineAccepted,
    EngineRejected,
    Event,
    FileProduced,
    RoleLost,
    SaveFailed,
    SaveKind,
    SaveOverdue,
    SaveSucceeded,
    WriteFailed,
)
from headrace.core.messages import Checkpoint
from headrace.monitor.summary import Summary
from headrace.runs import checkpoints, folder, store
from headrace.runs.checkpoints import Checkpoints
from headrace.runs.lock import Lock
from headrace.runs.store import Place
from headrace.system.background import BackgroundThread
from headrace.system.stopwatch import WakingClock

logger = logging.getLogger(__name__)

RETRY_SECONDS = 5.0
OVERDUE_SECONDS = 60.0  # of one write. It is given at least this long, whatever `stuck_seconds` is

_LONGEST_TICK_SECONDS = 5.0  # a longer gap means that the driver itself was stopped


@dataclass
class _Batch:
    """What one write stores. The background thread removes each item as it is done."""

    checkpoints: list[CheckpointTaken] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)


class CheckpointWriter:
    """A sink that queues checkpoints and files, and writes them in batches with the summary.

    Only the summary is written before the engine is accepted. A batch that fails is tried again.
    The driver's thread calls every public method. While a write runs, the background thread owns
    `_running` and `_store`, and appends to `_events`. It calls `upload_logs` first.
    """

    def __init__(
        self,
        path: Place,
        lock: Lock,
        settings: Settings,
        summary: Summary,
        upload_logs: Callable[[], None],
        retry_seconds: float = RETRY_SECONDS,
        overdue_seconds: float = OVERDUE_SECONDS,
    ) -> None:
        self.path = path
        self._lock = lock
        self._settings = settings
        self._summary = summary
        self._upload_logs = upload_logs
        self._retry_seconds = retry_seconds
        self._overdue_seconds = overdue_seconds
        self._store = Checkpoints(path, lock.confirm)
        self._background = BackgroundThread("checkpoints")
        self._clock = WakingClock(_LONGEST_TICK_SECONDS)
        self._events: deque[Event] = deque()
        self._queued = _Batch()
        self._running = _Batch()
        self._write: Future[None] | None = None
        self._write_began_at = 0.0
        self._retry_at = 0.0
        self._failing_since: float | None = None
        self._problem = store.NO_ANSWER
        self._is_engine_accepted = False
        self._is_summary_due = False

    def handle(self, event: Event) -> None:
        match event:
            case CheckpointTaken():
                self._queued.checkpoints = _worth_saving([*self._queued.checkpoints, event])
            case FileProduced(name, data):
                self._queued.files[name] = data
            case RoleLost():
                self._is_summary_due = True
            case EngineAccepted():
                self._is_engine_accepted = True
            case EngineRejected():
                self._queued = _Batch()

    def resume_from(self, checkpoint: Checkpoint | None) -> None:
        """Forget the stored checkpoints after this one, which are damaged, and a damaged best."""
        self._store.go_back_to(checkpoint)
        for file in self._store.forget_damaged_best():
            logger.warning(f"{file} is damaged, so `best` is chosen among the other checkpoints.")
        if saved := self.saved:
            self._events.append(saved)

    @property
    def saved(self) -> CheckpointsSaved | None:
        """What the folder holds. None before the first checkpoint."""
        final = self._store.newest
        if final is None:
            return None
        rows_lost = (final.totals or {}).get("rows_lost", 0)
        best_return = self._store.best_return
        return CheckpointsSaved(
            final.env_steps, final.eval_return, rows_lost, best_return, final.eval_bad_episodes
        )

    def events(self) -> Iterator[Event]:
        """What has happened since the last call."""
        while self._events:
            yield self._events.popleft()

    def poll(self) -> Iterator[Event]:
        """Keep the writes going. Raises `RunFailed` once they have failed for `stuck_seconds`."""
        self._lock.raise_if_lost()
        self._advance()
        now = self._clock.now()
        if self._write and now > self._write_began_at + self._overdue_seconds:
            self._note_problem(store.NO_ANSWER, since=self._write_began_at)
            self._events.append(SaveOverdue(SaveKind.CHECKPOINT, store.NO_ANSWER))
        yield from self.events()
        seconds = 0.0 if self._failing_since is None else now - self._failing_since
        if seconds > self._settings.stuck_seconds:
            raise RunFailed(f"no checkpoint could be saved for {seconds:.0f} s: {self._problem}.")

    def flush(self, seconds: float, while_waiting: Callable[[], None] = lambda: None) -> bool:
        """Try once more to write all that is queued, and wait. False if a checkpoint is unsaved."""
        deadline = time.monotonic() + seconds
        self._is_summary_due = True
        self._retry_at = 0.0
        self._advance()
        while self._write and time.monotonic() < deadline and not self._is_stuck:
            while_waiting()
            wait([self._write], 0.05)
            self._advance()
        return not (self._is_engine_accepted and self._unsaved)

    def run_after_writes(self, work: Callable[[], None], seconds: float) -> None:
        """Run another write to the folder on the background thread, and wait this long for it."""
        self._lock.raise_if_lost()
        if self._write and self._clock.now() > self._write_began_at + seconds:
            return  # the store is not answering
        with suppress(TimeoutError):
            self._background.submit(work).result(seconds)

    def save_elsewhere(self) -> str:
        """Put the unsaved checkpoints in a temporary folder. Returns a message for the user."""
        path = self._lock.current_path()
        problem = f"the last checkpoint could not be saved in {path}: {self._problem}."
        with suppress(OSError):
            spare = Path(tempfile.mkdtemp(prefix="headrace-rescued-"))
            try:
                folder.store_settings(spare, self._settings)
                for taken in self._unsaved:
                    _save(Checkpoints(spare), taken)
                return f"{problem} It is in {shlex.quote(str(spare))}, which is a run folder too."
            except OSError:
                store.remove(spare)
        return problem

    def close(self) -> None:
        self._background.close()

    @property
    def _unsaved(self) -> list[CheckpointTaken]:
        return [*self._running.checkpoints, *self._queued.checkpoints]

    @property
    def _is_stuck(self) -> bool:
        """Whether the write in hand has had all the time that it gets."""
        limit = max(self._overdue_seconds, self._settings.stuck_seconds)
        return self._clock.now() > self._write_began_at + limit

    def _advance(self) -> None:
        if self._write and self._write.done():
            self._end_write(self._write)
        has_results = self._is_engine_accepted and (self._queued.checkpoints or self._queued.files)
        is_free = self._write is None and time.monotonic() >= self._retry_at
        if is_free and (has_results or self._is_summary_due):
            self._begin_write()

    def _begin_write(self) -> None:
        if self._is_engine_accepted:
            self._running = self._queued
            self._queued = _Batch()
        self._is_summary_due = False
        self._write_began_at = self._clock.now()
        summary = deepcopy(self._summary)
        self._write = self._background.submit(self._write_batch, self._running, summary)

    def _end_write(self, write: Future[None]) -> None:
        self._write = None
        self._queued = _Batch(self._unsaved, self._running.files | self._queued.files)
        self._running = _Batch()
        if saved := self.saved:
            self._events.append(saved)
        try:
            write.result()
        except OSError as error:
            self._retry_at = time.monotonic() + self._retry_seconds
            self._note_problem(store.reason(error), since=self._clock.now())
            self._events.append(SaveFailed(SaveKind.CHECKPOINT, self._problem))
        else:
            self._failing_since = None
            self._events.append(SaveSucceeded(SaveKind.CHECKPOINT))

    def _note_problem(self, problem: str, since: float) -> None:
        self._problem = problem
        if self._failing_since is None:
            self._failing_since = since

    def _write_batch(self, batch: _Batch, summary: Summary) -> None:
        self._lock.confirm()
        self._upload_logs()
        try:
            while batch.checkpoints:
                _save(self._store, batch.checkpoints[0])
                del batch.checkpoints[0]
        finally:
            if saved := self.saved:
                summary.handle(saved)
            self._write_file(folder.SUMMARY, folder.encoded(summary.as_json()))
        for name in list(batch.files):
            self._write_file(name, batch.files.pop(name))

    def _write_file(self, name: str, data: bytes) -> None:
        try:
            self._lock.confirm()
            store.write(self.path / name, data)
        except OSError as error:
            self._events.append(WriteFailed(name, store.reason(error)))


def _save(destination: Checkpoints, taken: CheckpointTaken) -> None:
    destination.save(taken.checkpoint, taken.eval_return, taken.is_last, taken.bad_episodes)


def _worth_saving(queue: list[CheckpointTaken]) -> list[CheckpointTaken]:
    """Those that the folder would keep: the best and the newest. It bounds the queue's memory."""
    scored = [taken for taken in queue if taken.score.ranked_return is not None]
    best = max(reversed(scored), key=lambda taken: taken.eval_return or 0, default=None)
    first_kept = len(queue) - 2 * checkpoints.KEPT  # each comes without its score, then with it
    return [taken for index, taken in enumerate(queue) if taken is best or index >= first_kept]
