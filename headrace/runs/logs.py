"""Writes a run's metrics.jsonl, TensorBoard events and train.log, and reads its metrics."""

import io
import json
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from headrace.runs import folder, store, tensorboard
from headrace.runs.store import Place

Line = dict[str, Any]  # one line of metrics.jsonl: of training, an evaluation or a restart

_AXES = ("wall_seconds", "env_steps", "gradient_steps", "eval_env_steps")
_TAIL_BYTES = 64 * 1024  # read at a time from the end of metrics.jsonl


class Logs:
    """Appends to a run's logs. Each record is written at once, and whole or not at all.

    `writer` numbers the processes that have written the run, from 0. If a file cannot be written,
    `failed` is called with its name, and the next record tries again. An object store cannot
    append, so there the files grow in the folder `local`, and `upload` sends them.

    Any thread may call the methods: one lock guards the files and the set of those to upload.
    """

    def __init__(self, run: Place, writer: int, failed: Callable[[str, OSError], None]) -> None:
        self._run = run
        self._failed = failed
        self._lock = threading.RLock()
        self._changed: set[str] = set()  # since their last upload
        self._events = (
            f"{folder.TENSORBOARD}/events.out.tfevents.{time.time():.0f}.{writer}.headrace"
        )
        self._is_remote = not store.is_local(run)
        self.local = Path(tempfile.mkdtemp(prefix="headrace-logs-")) if self._is_remote else run
        (self.local / folder.TENSORBOARD).mkdir(exist_ok=True)
        for name in (folder.METRICS, folder.LOG):
            if self._is_remote:  # an upload replaces the whole file, so all of it is needed here
                with suppress(FileNotFoundError):
                    (self.local / name).write_bytes(store.read(run / name))
            self._append(name, b"")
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
        try:
            with self._lock:
                self._rewind_metrics(env_steps, gradient_steps)
        except OSError as error:
            self._failed(folder.METRICS, error)
        self._append(self._events, tensorboard.session_start(env_steps + 1))

    def upload(self) -> None:
        """Sends the files that have changed, if the run is in an object store."""
        if not self._is_remote:
            return
        for name in sorted(self._changed.copy()):
            try:
                with self._lock:
                    self._changed.discard(name)
                    data = (self.local / name).read_bytes()
                store.write(self._run / name, data)
            except OSError as error:
                self._changed.add(name)
                self._failed(name, error)

    def close(self) -> None:
        if self._is_remote:
            shutil.rmtree(self.local, ignore_errors=True)

    def _append(self, name: str, data: bytes) -> None:
        try:
            with self._lock, (self.local / name).open("ab", buffering=0) as file:
                self._changed.add(name)
                size_before = file.tell()
                unwritten = memoryview(data)
                try:
                    while unwritten:
                        written = file.write(unwritten)
                        unwritten = unwritten[written:]
                except OSError:
                    file.truncate(size_before)
                    raise
        except OSError as error:
            self._failed(name, error)

    def _rewind_metrics(self, env_steps: int, gradient_steps: int) -> None:
        file = self.local / folder.METRICS
        kept_bytes = 0
        later: list[Line] = []
        for end, line in _lines_from_end(file):
            if _is_training_before(line, env_steps, gradient_steps):
                kept_bytes = end
                break
            later.append(line)
        os.truncate(file, kept_bytes)
        still_true = rewound(later[::-1], env_steps, gradient_steps)
        self._append(folder.METRICS, b"".join(map(_encoded, still_true)))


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
    try:
        data = store.read(run / folder.METRICS)
    except FileNotFoundError:
        return []
    lines = map(_decoded, data.split(b"\n")[:-1])
    return [line for line in lines if line]


def last_metrics(run: Place) -> Line:
    """The last line that `read_metrics` would give, or an empty one. It reads only the end."""
    with suppress(FileNotFoundError):
        for _, line in _lines_from_end(run / folder.METRICS):
            if line:
                return line
    return {}


def _lines_from_end(file: Place) -> Iterator[tuple[int, Line]]:
    """The complete lines from the last to the first, each with the offset at which it ends."""
    start = store.size(file)
    partial = b""  # the end of a line that may begin before `start`
    while start > 0:
        stop = start
        start = max(0, stop - _TAIL_BYTES)
        data = store.read_range(file, start, stop) + partial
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
