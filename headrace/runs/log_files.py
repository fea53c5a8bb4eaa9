"""A file that grows at its end, and may be cut back: on a local disk, or in an object store."""

import os
from contextlib import suppress
from functools import cached_property

from headrace.runs import store
from headrace.runs.store import Place


class LocalLog:
    """Each record is written at once, and whole or not at all."""

    def __init__(self, path: Place) -> None:
        self._path = path

    def size(self) -> int:
        return store.size(self._path)

    def read_range(self, start: int, stop: int) -> bytes:
        return store.read_range(self._path, start, stop)

    def append(self, data: bytes) -> None:
        self._path.parent.mkdir(exist_ok=True)
        with self._path.open("ab", buffering=0) as file:
            size_before = file.tell()
            unwritten = memoryview(data)
            try:
                while unwritten:
                    written = file.write(unwritten)
                    unwritten = unwritten[written:]
            except OSError:
                file.truncate(size_before)
                raise

    def truncate(self, size: int) -> None:
        os.truncate(self._path, size)

    def upload(self) -> None:
        """There is nothing to send."""


class RemoteLog:
    """The first `_kept_bytes` of the stored file, and then a tail that waits for `upload`."""

    def __init__(self, path: Place) -> None:
        self._path = path
        self._tail = bytearray()
        self._has_changed = False

    @cached_property
    def _kept_bytes(self) -> int:
        with suppress(FileNotFoundError):
            return store.size(self._path)
        return 0

    def size(self) -> int:
        return self._kept_bytes + len(self._tail)

    def read_range(self, start: int, stop: int) -> bytes:
        kept = self._kept_bytes
        stored = store.read_range(self._path, start, min(stop, kept)) if start < kept else b""
        return stored + self._tail[max(0, start - kept) : max(0, stop - kept)]

    def append(self, data: bytes) -> None:
        self._tail += data
        self._has_changed = True

    def truncate(self, size: int) -> None:
        del self._tail[max(0, size - self._kept_bytes) :]
        self._kept_bytes = min(self._kept_bytes, size)
        self._has_changed = True

    def upload(self) -> None:
        if not self._has_changed:
            return
        try:
            store.write_from(self._path, self._kept_bytes, bytes(self._tail))
        except FileNotFoundError:  # it was deleted, so the next upload begins it anew
            self._kept_bytes = 0
            raise
        self._kept_bytes = self.size()
        self._tail.clear()
        self._has_changed = False


LogFile = LocalLog | RemoteLog


def at(path: Place) -> LogFile:
    """The log at this path. The store is not touched until the log is used."""
    return LocalLog(path) if store.is_local(path) else RemoteLog(path)
