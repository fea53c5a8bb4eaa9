"""metrics.jsonl, TensorBoard events and train.log."""

import json
import shutil
import struct
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import masked_crc32c

from headrace.runs import folder, store
from headrace.runs.store import Place

Line = dict[str, Any]


class Logs:
    """Each record is written at once, and whole or not at all, so a killed run keeps them all.

    A file that cannot be written is told to `failed`, and tried again with the next record. An
    object store cannot append, so there the files grow in a local folder, and `upload` sends them.

    Events are framed here: tensorboardX's writers cannot take back half a record, and its
    `SummaryWriter` leaves a tracker process behind.
    """

    def __init__(self, run: Place, writer: int, failed: Callable[[str, OSError], None]) -> None:
        self._run, self._failed = run, failed
        self._lock = threading.RLock()
        self._unsent: set[str] = set()
        self._events = (
            f"{folder.TENSORBOARD}/events.out.tfevents.{time.time():.0f}.{writer}.headrace"
        )
        self.local = run if store.is_local(run) else Path(tempfile.mkdtemp(prefix="headrace-logs-"))
        (self.local / folder.TENSORBOARD).mkdir(exist_ok=True)
        for name in (folder.METRICS, folder.LOG):
            if self.local is not run:
                with suppress(FileNotFoundError):
                    (self.local / name).write_bytes(store.read(run / name))
            self._append(name, b"")
        self._event(file_version="brain.Event:2")
        if not writer:  # TensorBoard takes no notice of a run's first start
            self._event(step=0, session_log=SessionLog(status=SessionLog.START))  # type: ignore[attr-defined]

    def _append(self, name: str, data: bytes) -> None:
        try:
            with self._lock, (self.local / name).open("ab", buffering=0) as file:
                self._unsent.add(name)
                size, left = file.tell(), memoryview(data)
                try:
                    while left:
                        left = left[file.write(left) :]
                except OSError:
                    file.truncate(size)
                    raise
        except OSError as error:
            self._failed(name, error)

    def say(self, text: str) -> None:
        line = f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}\n"
        self._append(folder.LOG, line.encode(errors="replace"))

    def record(self, line: Line) -> None:
        self._append(folder.METRICS, _encoded(line))
        values = [
            Summary.Value(tag=name, simple_value=value)  # type: ignore[attr-defined]
            for name, value in line.items()
            if isinstance(value, int | float) and not name.endswith("env_steps")
        ]
        step = line.get("eval_env_steps", line["env_steps"])
        self._event(step=step, summary=Summary(value=values))

    def _event(self, **fields: Any) -> None:
        body = Event(wall_time=time.time(), **fields).SerializeToString()
        parts = (struct.pack("<Q", len(body)), body)
        self._append(self._events, b"".join(x + struct.pack("<I", masked_crc32c(x)) for x in parts))

    def rewind(self, env_steps: int, gradient_steps: int) -> None:
        """Take back what was recorded of the work after a checkpoint, which will be done again."""
        try:
            with self._lock, (self.local / folder.METRICS).open("r+b") as file:
                lines, tail = file.read().split(b"\n")[:-1], list[Line]()
                while lines and not _is_before(
                    line := _decoded(lines[-1]), env_steps, gradient_steps
                ):
                    tail.insert(0, line)
                    lines.pop()
                file.truncate(sum(len(line) + 1 for line in lines))
                kept = rewound(tail, env_steps, gradient_steps)
                self._append(folder.METRICS, b"".join(map(_encoded, kept)))
        except OSError as error:
            self._failed(folder.METRICS, error)
        self._event(step=env_steps + 1, session_log=SessionLog(status=SessionLog.START))  # type: ignore[attr-defined]

    def upload(self) -> None:
        for name in () if self.local is self._run else sorted(self._unsent.copy()):
            try:
                with self._lock:
                    self._unsent.discard(name)
                    data = (self.local / name).read_bytes()
                store.write(self._run / name, data)
            except OSError as error:
                self._unsent.add(name)
                self._failed(name, error)

    def close(self) -> None:
        if self.local is not self._run:
            shutil.rmtree(self.local, ignore_errors=True)


def _encoded(line: Line) -> bytes:
    return json.dumps(line).encode() + b"\n"


def _decoded(data: bytes) -> Line:
    """Empty for a line that a dying machine has garbled."""
    with suppress(ValueError, TypeError):
        return dict(json.loads(data))
    return {}


def _is_before(line: Line, env_steps: int, gradient_steps: int) -> bool:
    """True only for a line of progress."""
    later = gradient_steps + 1
    return line.get("gradient_steps", later) <= gradient_steps and line["env_steps"] <= env_steps


def rewound(lines: list[Line], env_steps: int, gradient_steps: int) -> list[Line]:
    """Those that still hold at a checkpoint. Its evaluation came later, and so did any restart."""
    return [
        line | {"env_steps": min(line["env_steps"], env_steps)}
        for line in lines
        if _is_before(line, env_steps, gradient_steps)
        or line.get("eval_env_steps", env_steps + 1) <= env_steps
        or "restart" in line
    ]


def read_metrics(run: Place) -> list[Line]:
    """A line that was cut off is left out."""
    with suppress(FileNotFoundError):
        return list(filter(None, map(_decoded, store.read(run / folder.METRICS).split(b"\n")[:-1])))
    return []
