"""Keeps a run folder to one writer, on any store.

Each process that writes a run creates the next of `locks/0.json`, `locks/1.json` and so on, which
only one can do, and rewrites its file every few seconds as a heartbeat. The highest number holds
the run. So a process that was wrongly taken for dead finds a higher file, and stops.
"""

import json
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

import psutil

from headrace.core.errors import BadInput, RunFailed
from headrace.runs import folder, records, store
from headrace.runs.store import Place
from headrace.system.held_folder import HeldFolder

_WATCHED_BEATS = 3  # even for an old lock, since the two clocks may disagree
_RELEASE_SECONDS = 5.0  # a lock that could not be released expires
_RELEASED = b'{"released": true}\n'


@dataclass(frozen=True)
class LockTiming:
    """The lock's periods. All processes that use a folder must agree on them."""

    beat_seconds: float = 4.0  # between heartbeats
    expiry_seconds: float = 30.0  # of silence, after which the holder is taken for dead
    poll_seconds: float = 0.5  # between looks at another process's lock


@dataclass(frozen=True)
class _Holder:
    """What a lock file says of its process. The field names are the file's keys."""

    host: str | None = None
    pid: int = 0
    machine: str | None = None  # see `_machine_id`
    born: float | None = None  # tells the process from a later one with the same pid
    folder: str | None = None  # tells the run from a copy of it
    time: float = 0  # of the last heartbeat, by the holder's clock


class Lock:
    """Takes the run's lock, or raises `BadInput` if a live process holds it.

    A holder on another machine is watched until it beats or expires. `waiting` is called again and
    again meanwhile, and may raise. `machine_id` stands in for this machine's own.

    The holder writes the run through `path`, which follows a local folder that is renamed. Keep a
    reference to the lock for as long as `path` is in use.

    A thread of the lock's own writes the heartbeats. Any thread may call `confirm`: the only state
    that it changes is a flag that goes from False to True.
    """

    def __init__(
        self,
        run: Place,
        waiting: Callable[[], None] = lambda: None,
        timing: LockTiming | None = None,
        machine_id: str | None = None,
    ) -> None:
        self.path = run
        self._held: HeldFolder | None = None
        self._timing = timing or LockTiming()
        self._me = _Holder(
            host=socket.gethostname(),
            pid=os.getpid(),
            machine=machine_id or _machine_id(),
            born=_start_time(os.getpid()),
            folder=str(store.bounded(run.resolve)() if store.is_local(run) else run),
        )
        self.number = _next_number(run)  # how many processes have locked the run before
        if self.number > 0:
            self._wait_until_free(self._file(self.number - 1), waiting)
        try:
            store.create(self._file(self.number), self._heartbeat())
        except FileExistsError:
            raise BadInput(f"{run} has just been taken by another process.") from None
        if store.is_local(run):
            self._held = store.bounded(HeldFolder)(run)
            self.path = self._held.path
        self._is_lost = False
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_beating, name="lock", daemon=True)
        self._thread.start()

    def current_path(self) -> Place:
        """Where the run is now, for messages and for whatever outlasts the lock."""
        return self._held.current_path() if self._held else self.path

    def confirm(self) -> None:
        """Asks the store whether the run is still ours. Call it before a write that commits."""
        if not self._is_lost and store.exists(self._file(self.number + 1)):
            self._is_lost = True
        self.raise_if_lost()

    def raise_if_lost(self) -> None:
        """Like `confirm`, but by what is known already, so it costs nothing."""
        if self._is_lost:
            raise RunFailed(
                f"another process has taken over {self.current_path()}, because this one was "
                f"silent for {self._timing.expiry_seconds:.0f} s. The run goes on there."
            )

    def close(self) -> None:
        self._closing.set()
        self._thread.join(_RELEASE_SECONDS)
        if self._held:
            self._held.close()

    def _file(self, number: int) -> Place:
        return self.path / folder.LOCKS / f"{number}.json"

    def _heartbeat(self) -> bytes:
        holder = replace(self._me, time=time.time())
        return json.dumps(asdict(holder)).encode() + b"\n"

    def _keep_beating(self) -> None:
        while not self._closing.wait(self._timing.beat_seconds):
            with suppress(OSError, RunFailed):  # a full disk is for the checkpoints to report
                self.confirm()
                store.write(self._file(self.number), self._heartbeat())
        with suppress(OSError):
            store.write(self._file(self.number), _RELEASED)

    def _wait_until_free(self, file: Place, waiting: Callable[[], None]) -> None:
        """Returns once the holder of `file` has let go, died or expired."""
        first_seen = store.read(file)
        holder = _parse(first_seen)
        if holder is None:
            return
        timing = self._timing
        seconds_left = holder.time + timing.expiry_seconds - time.time()
        if holder.machine == self._me.machine:
            if _start_time(holder.pid) != holder.born:
                return
            if holder.folder == self._me.folder and seconds_left > 0:
                raise self._refusal(holder)
            # This is a copy of a live run, or a full disk kept the holder from letting go.
        watch_seconds = max(seconds_left, _WATCHED_BEATS * timing.beat_seconds)
        deadline = time.monotonic() + min(watch_seconds, timing.expiry_seconds)
        while time.monotonic() < deadline:
            waiting()
            time.sleep(timing.poll_seconds)
            seen = store.read(file)
            holder = _parse(seen)
            if holder is None:
                return
            if seen != first_seen:
                raise self._refusal(holder)

    def _refusal(self, holder: _Holder) -> BadInput:
        return BadInput(
            f"{self.path} is being written by process {holder.pid} on {holder.host}. "
            "Stop that run first."
        )


def _next_number(run: Place) -> int:
    stems = [name.removesuffix(".json") for name in store.names(run / folder.LOCKS)]
    return 1 + max((int(stem) for stem in stems if stem.isdecimal()), default=-1)


def _parse(data: bytes) -> _Holder | None:
    """None if the lock is released. A file that is damaged gives a holder that is not known."""
    keys = {field.name for field in fields(_Holder)}
    try:
        stored = records.parse(dict, json.loads(data))
        known = {key: value for key, value in stored.items() if key in keys}
        return None if stored.get("released") else records.parse(_Holder, known)
    except ValueError:
        return _Holder()


def _machine_id() -> str:
    """A string that two processes share only if they see the same process ids."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return f"{socket.gethostname()} {psutil.boot_time():.0f}"


def _start_time(pid: int) -> float | None:
    """In seconds since boot, which setting the clock does not change. None for a dead process."""
    with suppress(psutil.NoSuchProcess, ValueError):  # a damaged file's pid may be negative
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return round(process.create_time() - psutil.boot_time(), 2)
    return None
