"""The sink that writes metrics.jsonl and TensorBoard's events, and passes each line on."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict

from headrace.core.errors import RunFailed
from headrace.core.events import (
    EngineAccepted,
    EngineRejected,
    Event,
    Metrics,
    MetricsLine,
    Resumed,
    RoleLost,
    RolledBack,
)
from headrace.runs import logs, store
from headrace.runs.lock import Lock
from headrace.runs.logs import Logs
from headrace.runs.store import Place

logger = logging.getLogger(__name__)

Listener = Callable[[MetricsLine], object]


class RunLog:
    """Holds lines back until the engine is accepted, since its kernels may yet fail their check.

    Restarts are written whatever the verdict, since the summary counts them.

    Each of `listeners` gets a copy of every line that is written: W&B, a program's callback and
    the like. Only the driver's thread calls `handle`, and any thread may use `files`.
    """

    def __init__(self, path: Place, lock: Lock, process_number: int) -> None:
        self._lock = lock
        self._held: list[MetricsLine] = []
        self._first_env_steps = 0  # where this process took the run up
        self._is_engine_accepted = False
        self._failed_files: set[str] = set()
        self.files = Logs(path, process_number, self._warn_once)
        self.listeners: list[Listener] = []

    def handle(self, event: Event) -> None:
        match event:
            case Metrics(line):
                self._add(line)
            case RoleLost():
                self._add(asdict(event.at) | {"restart": event.name, "cause": event.brief_cause})
            case Resumed():
                self._first_env_steps = event.at.env_steps
                self._add(asdict(event.at) | {"restart": "run", "cause": event.cause})
            case RolledBack(env_steps, gradient_steps):
                self._held = logs.rewound(self._held, env_steps, gradient_steps)
                self.files.rewind(env_steps, gradient_steps)
            case EngineAccepted():
                self._is_engine_accepted = True
                self._write_held()
            case EngineRejected():
                self._held = self._held_restarts()

    def close(self) -> None:
        with suppress(RunFailed):  # another process has taken the run over
            self._lock.raise_if_lost()
            for line in self._held_restarts():
                self.files.record(line)
        self.files.close()

    def _held_restarts(self) -> list[MetricsLine]:
        """The held lines that outlast the steps of an engine that was never accepted."""
        start = {"env_steps": self._first_env_steps}
        return [line | start for line in self._held if "restart" in line]

    def _add(self, line: MetricsLine) -> None:
        self._held.append({name: value for name, value in line.items() if value is not None})
        self._write_held()

    def _write_held(self) -> None:
        self._lock.raise_if_lost()
        while self._is_engine_accepted and self._held:
            line = self._held.pop(0)
            self.files.record(line)
            for listener in self.listeners:
                listener(dict(line))

    def _warn_once(self, name: str, error: OSError) -> None:
        if name not in self._failed_files:
            self._failed_files.add(name)  # first, since the warning goes to train.log too
            reason = store.reason(error)
            logger.warning(f"{name} could not be written: {reason}, and training goes on.")
