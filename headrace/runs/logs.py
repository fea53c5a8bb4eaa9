"""metrics.jsonl, TensorBoard events and train.log."""

import json
import time
from pathlib import Path
from typing import Any

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import RecordWriter

from headrace.runs import folder


class Logs:
    """Each record is flushed as it is written, so a killed run keeps them all.

    Events go through tensorboardX's record writer: its `SummaryWriter` would start a thread and a
    multiprocessing queue, and leave the queue's tracker process behind.
    """

    def __init__(self, run: Path) -> None:
        (run / folder.TENSORBOARD).mkdir()
        events = (
            run.absolute() / folder.TENSORBOARD / f"events.out.tfevents.{time.time():.0f}.headrace"
        )
        self._events = RecordWriter(str(events))
        self._metrics = (run / folder.METRICS).open("x", buffering=1)
        self._text = (run / folder.LOG).open("x", buffering=1, encoding="utf-8", errors="replace")
        self._event(file_version="brain.Event:2")

    def say(self, line: str) -> None:
        self._text.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {line}\n")

    def record(self, line: dict[str, Any]) -> None:
        line = {name: value for name, value in line.items() if value is not None}
        self._metrics.write(json.dumps(line) + "\n")
        values = [
            Summary.Value(tag=name, simple_value=value)  # type: ignore[attr-defined]
            for name, value in line.items()
            if isinstance(value, int | float) and not name.endswith("env_steps")
        ]
        step = line.get("eval_env_steps", line["env_steps"])
        self._event(step=step, summary=Summary(value=values))

    def _event(self, **fields: Any) -> None:
        self._events.write(Event(wall_time=time.time(), **fields).SerializeToString())
        self._events.flush()

    def close(self) -> None:
        for file in (self._events, self._metrics, self._text):
            file.close()


def read_metrics(run: Path) -> list[dict[str, Any]]:
    """A last line that was cut off is left out."""
    return [json.loads(line) for line in (run / folder.METRICS).read_bytes().split(b"\n")[:-1]]
