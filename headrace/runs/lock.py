"""One writer for a run folder, on any store.

Each process that writes a run creates the next of `locks/0.json`, `locks/1.json` and so on, which
only one can do, and rewrites its file every few seconds. The highest number holds the run. So a
process that was taken for dead and was not finds a higher file, and stops.
"""

import json
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from headrace.core.errors import BadInput, RunFailed
from headrace.runs import folder, store
from headrace.runs.store import Place

BEAT_SECONDS = 4.0
EXPIRY_SECONDS = 30.0
_WATCHED_BEATS = 3  # even for an old lock, since the two clocks may disagree
_POLL_SECONDS = 0.5
_RELEASED = b'{"released": true}\n'


class Lock:
    """`waiting` is called while a lock that may have expired is watched, and may raise."""

    def __init__(self, run: Place, waiting: Callable[[], None] = lambda: None) -> None:
        self._run, self._root = run, run / folder.LOCKS
        self._me = {
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "machine": _machine(),
            "born": _born(os.getpid()),
            "folder": str(run.resolve() if store.is_local(run) else run),
        }
        stems = (name.removesuffix(".json") for name in store.names(self._root))
        self.number = 1 + max((int(stem) for stem in stems if stem.isdecimal()), default=-1)
        if self.number:
            self._outwait(self._file(self.number - 1), waiting)
        try:
            store.create(self._file(self.number), self._beat())
        except FileExistsError:
            raise BadInput(f"{run} has just been taken by another process.") from None
        self._is_lost = False
        self._closing = threading.Event()
        self._heart = threading.Thread(target=self._keep, name="lock", daemon=True)
        self._heart.start()

    def _file(self, number: int) -> Place:
        return self._root / f"{number}.json"

    def _beat(self) -> bytes:
        return json.dumps(self._me | {"time": time.time()}).encode() + b"\n"

    def _outwait(self, file: Place, waiting: Callable[[], None]) -> None:
        first = store.read(file)
        holder = _parsed(first)
        if holder.get("released"):
            return
        left = holder.get("time", 0) + EXPIRY_SECONDS - time.time()
        if holder.get("machine") == self._me["machine"]:
            if _born(holder["pid"]) != holder["born"]:
                return
            # Otherwise this is a copy of a live run, or a full disk kept it from letting go.
            if holder["folder"] == self._me["folder"] and left > 0:
                raise self._taken(holder)
        deadline = time.monotonic() + min(EXPIRY_SECONDS, max(left, _WATCHED_BEATS * BEAT_SECONDS))
        while time.monotonic() < deadline:
            waiting()
            time.sleep(_POLL_SECONDS)
            if (now := store.read(file)) == _RELEASED:
                return
            if now != first:
                raise self._taken(_parsed(now))

    def _taken(self, holder: dict[str, Any]) -> BadInput:
        return BadInput(
            f"{self._run} is being written by process {holder.get('pid')} on "
            f"{holder.get('host')}. Stop that run first."
        )

    def _keep(self) -> None:
        while not self._closing.wait(BEAT_SECONDS):
            with suppress(OSError, RunFailed):  # a full disk is for the checkpoints to report
                self.confirm()
                store.write(self._file(self.number), self._beat())

    def confirm(self) -> None:
        """Asks the store. Call it before a write that commits."""
        self._is_lost = self._is_lost or store.exists(self._file(self.number + 1))
        self.raise_if_lost()

    def raise_if_lost(self) -> None:
        if self._is_lost:
            raise RunFailed(
                f"another process has taken over {self._run}, because this one was silent for "
                f"{EXPIRY_SECONDS:.0f} s. The run goes on there."
            )

    def close(self) -> None:
        self._closing.set()
        self._heart.join(BEAT_SECONDS)
        with suppress(OSError):
            store.write(self._file(self.number), _RELEASED)


def _parsed(data: bytes) -> dict[str, Any]:
    """A file that is still being created, or was cut off, says nothing."""
    with suppress(ValueError, TypeError):
        return dict(json.loads(data))
    return {}


def _machine() -> str:
    """The same for two processes only if they see the same process ids."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return f"{socket.gethostname()} {psutil.boot_time():.0f}"


def _born(pid: int) -> float | None:
    """In seconds since boot, which setting the clock does not change. None for a dead process."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return round(process.create_time() - psutil.boot_time(), 2)
    return None
