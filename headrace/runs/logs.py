"""Writes a run's metrics.jsonl, TensorBoard events and train.log, and reads its metrics."""

import io
import json
import os
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

from headrace.runs import folder, log_files, store, tensorboard
from headrace.runs.log_files import LogFile
from headrace.runs.store import Place
from headrace.system.background import BackgroundThread

Line = dict[str, Any]  # one line of metrics.jsonl: of training, an evaluation or a restart

_AXES = ("wall_seconds", "env_steps", "gradient_steps", "eval_env_steps")
_TAIL_BYTES = 64 * 1024  # read at a time from the end of metrics.jsonl
_CLOSE_SECONDS = 5.0
_LONG_METRICS_BYTES = 4 * 10**6  # parsed lines take about four times their size


class Logs:
    """Appends to a run's logs, on a thread that owns the files. Any thread may call the methods.

    `writer` numbers the processes that have written the run, from 0. If a file cannot be written,
    that thread calls `failed` with its name, and the next record tries again.
    """

    def __init__(self, run: Place, writer: int, failed: Callable[[str, OSError], None]) -> None:
        self._failed = failed
        self._background = BackgroundThread("logs")
        self._events = (
            f"{folder.TENSORBOARD}/events.out.tfevents.{time.time():.0f}.{writer}.headrace"
        )
        names = (folder.METRICS, folder.LOG, self._events)
        self._files = {name: log_files.at(run / name) for name in names}
        self._append(folder.METRICS, b"")
        self._append(folder.LOG, b"")
        self._append(self._events, tensorboard.header())
        if writer == 0:  # TensorBoard ignores the first start, and must not ignore a resume's
            self._append(self._events, tensorboard.session_start(0))

    def say(self, text: str) -> None:
        """Adds a line to train.log, after the time."""
        line = f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}\n"
        self._append(folder.LOG, line.encode(errors="replace"))

    def record(self, line: Line) -> None:
        """Adds a line to metrics.jsonl, and its numbers to TensorBoard."""
        self._append(folder.METRICS, _encoded(line))
        step = line["eval_env_steps" if "eval_env_steps" in line else "env_steps"]
        numbers = {
            name: value
            for name, value in line.items()
            if isinstance(value, int | float) and not name.endswith("env_steps")
        }
        self._append(self._events, tensorboard.scalars(step, numbers))

    def rewind(self, env_steps: int, gradient_steps: int) -> None:
        """Takes back the records of work after a checkpoint, since that work will be done again."""
        self._submit(folder.METRICS, lambda file: _rewind(file, env_steps, gradient_steps))
        self._append(self._events, tensorboard.session_start(env_steps + 1))

    def upload(self) -> None:
        """Waits until all records so far are in the run folder. An object store gets them now."""
        wait([self._submit(name, lambda file: file.upload()) for name in self._files])

    def close(self) -> None:
        """Waits a little for the records that are on their way to a local folder."""
        wait([self._background.submit(lambda: None)], _CLOSE_SECONDS)
        self._background.close()

    def _append(self, name: str, data: bytes) -> None:
        self._submit(name, lambda file: file.append(data))

    def _submit(self, name: str, change: Callable[[LogFile], None]) -> Future[None]:
        def apply() -> None:
            try:
                change(self._files[name])
            except OSError as error:
                self._failed(name, error)

        return self._background.submit(apply)


def _rewind(metrics: LogFile, env_steps: int, gradient_steps: int) -> None:
    kept_bytes = 0
    still_true: list[bytes] = []
    for end, line in _lines_from_end(metrics):
        is_earlier = bool(line) and "gradient_steps" not in line and line["env_steps"] < env_steps
        if is_earlier or _is_training_before(line, env_steps, gradient_steps):
            kept_bytes = end
            break
        still_true += map(_encoded, rewound([line], env_steps, gradient_steps) if line else [])
    metrics.truncate(kept_bytes)
    metrics.append(b"".join(reversed(still_true)))


def rewound(lines: list[Line], env_steps: int, gradient_steps: int) -> list[Line]:
    """The lines that still hold once the run has gone back to a checkpoint.

    Besides the training up to it, these are the evaluations of policies up to it, and all restarts.
    """
    return [
        line | {"env_steps": min(line["env_steps"], env_steps)}
        for line in lines
        if _is_training_before(line, env_steps, gradient_steps)
        or ("eval_env_steps" in line and line["eval_env_steps"] <= env_steps)
        or "restart" in line
    ]


def _is_training_before(line: Line, env_steps: int, gradient_steps: int) -> bool:
    if "gradient_steps" not in line:  # an evaluation or a restart
        return False
    return line["gradient_steps"] <= gradient_steps and line["env_steps"] <= env_steps


def read_metrics(run: Place) -> list[Line]:
    """All lines of metrics.jsonl, but for those that are cut off or garbled."""
    return _parsed(metrics_texts(run))


def metrics_texts(run: Place) -> Iterator[bytes]:
    """The complete lines of metrics.jsonl, unparsed. It holds only a few MB of them at a time."""
    return _complete_lines(store.blocks(run / folder.METRICS, _metrics_bytes(run)))


def has_long_metrics(run: Place) -> bool:
    """Whether `read_metrics` would take more than a few MB."""
    return _metrics_bytes(run) > _LONG_METRICS_BYTES


class HeldMetrics:
    """The lines that metrics.jsonl has now, to be read later.

    A local file is held open, so its folder may be moved or deleted meanwhile.
    """

    def __init__(self, run: Place) -> None:
        self._path = run / folder.METRICS
        self._size = _metrics_bytes(run)
        self._descriptor: int | None = None
        if self._size and store.is_local(run):
            self._descriptor = os.open(self._path, os.O_RDONLY)
            weakref.finalize(self, os.close, self._descriptor)

    def read(self) -> list[Line]:
        if self._descriptor is None:
            return _parsed(_complete_lines(store.blocks(self._path, self._size)))
        with open(self._descriptor, "rb", closefd=False) as file:
            file.seek(0)
            return _parsed(_complete_lines([file.read(self._size)]))


def _metrics_bytes(run: Place) -> int:
    with suppress(FileNotFoundError):
        return store.size(run / folder.METRICS)
    return 0


def _complete_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    partial = b""
    for block in blocks:
        *texts, partial = (partial + block).split(b"\n")
        yield from texts


def _parsed(texts: Iterable[bytes]) -> list[Line]:
    return [line for line in map(_decoded, texts) if line]


def last_metrics(run: Place) -> Line:
    """The last line that `read_metrics` would give, or an empty one. It reads only the end."""
    with suppress(FileNotFoundError):
        for _, line in _lines_from_end(log_files.at(run / folder.METRICS)):
            if line:
                return line
    return {}


def _lines_from_end(file: LogFile) -> Iterator[tuple[int, Line]]:
    """The complete lines from the last to the first, each with the offset at which it ends."""
    start = file.size()
    partial = b""  # the end of a line that may begin before `start`
    while start > 0:
        stop = start
        start = max(0, stop - _TAIL_BYTES)
        data = file.read_range(start, stop) + partial
        texts = io.BytesIO(data).readlines()
        if start > 0 and texts:
            partial = texts.pop(0)
        end = start + len(data)
        for text in reversed(texts):
            if text.endswith(b"\n"):
                yield end, _decoded(text)
            end -= len(text)


def _encoded(line: Line) -> bytes:
    return json.dumps(line).encode() + b"\n"


def _decoded(data: bytes) -> Line:
    """Empty for a line that is garbled, or that no longer says where in the run it belongs."""
    with suppress(ValueError, TypeError):
        line = dict(json.loads(data))
        if "env_steps" in line and all(isinstance(line.get(key, 0), int | float) for key in _AXES):
            return line
    return {}
