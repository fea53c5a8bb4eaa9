"""The records of a TensorBoard event file, as bytes.

They are framed here because tensorboardX's writers cannot take back half a record, and its
`SummaryWriter` leaves a tracker process behind.
"""

import struct
import time
from collections.abc import Mapping
from typing import Any

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import masked_crc32c


def header() -> bytes:
    """The first record of every event file."""
    return _record(file_version="brain.Event:2")


def session_start(step: int) -> bytes:
    """Makes TensorBoard drop what it has from `step` on, unless this is the run's first start."""
    start = SessionLog(status=SessionLog.START)  # type: ignore[attr-defined]
    return _record(step=step, session_log=start)


def scalars(step: int, values: Mapping[str, float]) -> bytes:
    tagged = [
        Summary.Value(tag=name, simple_value=value)  # type: ignore[attr-defined]
        for name, value in values.items()
    ]
    return _record(step=step, summary=Summary(value=tagged))


def _record(**fields: Any) -> bytes:
    body = Event(wall_time=time.time(), **fields).SerializeToString()
    length = struct.pack("<Q", len(body))
    return _with_checksum(length) + _with_checksum(body)


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack("<I", masked_crc32c(data))
