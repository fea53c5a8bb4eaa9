"""Replay on disk: pieces of each shard's rows, oldest first, and a manifest that lists them."""

import errno
import hashlib
import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any

import safetensors.numpy

from headrace.core.errors import RunFailed
from headrace.core.messages import Piece
from headrace.runs import folder, store
from headrace.runs.store import Place

_MANIFEST = "manifest.json"
_PAUSE_SECONDS = (1, 5, 20)


def shard_capacity(capacity: int, shards: int, index: int) -> int:
    return len(range(index, capacity, shards))


class SavedReplay:
    """Pieces are added, and then committed together.

    Those saved by another number of shards are dealt out anew when they are read. They stay in the
    manifest until a whole pass of the new shards takes their place.
    """

    def __init__(
        self, run: Place, capacity: int, shards: int, writer: int, confirm: Callable[[], None]
    ) -> None:
        """`writer` is the lock's number, which keeps this process's file names apart."""
        self._run, self._root, self._confirm = run, run / folder.REPLAY, confirm
        self._capacity, self._shards, self._writer = capacity, shards, writer
        manifest = folder.read_json(self._root / _MANIFEST, {})
        self.is_garbled = not manifest and store.exists(self._root / _MANIFEST)
        self._may_have_landed: set[str] = set()
        self._saved_by: int = manifest.get("shards", shards)
        self._pieces: list[dict[str, Any]] = manifest.get("pieces", [])
        self._added: list[dict[str, Any]] = []
        self._files = 0

    @property
    def is_of_other_shards(self) -> bool:
        return self._saved_by != self._shards

    def add(self, shard: int, piece: Piece, spare_bytes: int) -> None:
        """It leaves `spare_bytes` free for checkpoints, which matter more."""
        data = safetensors.numpy.save({k: v for k, v in piece._asdict().items() if v is not None})
        if not store.has_room(self._run, len(data) + spare_bytes):
            raise OSError(errno.ENOSPC, "The disk is nearly full")
        self._files += 1
        file = f"{self._writer}-{self._files}.safetensors"
        store.write(self._root / file, data)
        checksum = hashlib.sha256(data).hexdigest()
        self._added.append(
            {"file": file, "shard": shard, "rows": len(piece.rows), "sha256": checksum}
        )

    def commit(self) -> None:
        if not self._added:
            return
        pieces = self._added if self.is_of_other_shards else self._pieces + self._added
        kept = [entry for entry, _ in self._live(pieces, self._shards)]
        self._confirm()
        if not store.is_local(self._root):  # an upload may land and still report an error
            self._may_have_landed |= {entry["file"] for entry in kept}
        folder.write_json(self._root / _MANIFEST, {"shards": self._shards, "pieces": kept})
        self._pieces, self._saved_by, self._may_have_landed = kept, self._shards, set()
        self.abandon()

    def abandon(self) -> None:
        """Remove the files that are not committed, or no longer needed. A later writer's stay."""
        self._added, listed = [], self._may_have_landed | {entry["file"] for entry in self._pieces}
        with suppress(OSError, RunFailed):
            self._confirm()
            for name in store.names(self._root):
                found = re.fullmatch(r"\.?(\d+)-\d+\.safetensors.*", name)
                if found and int(found[1]) <= self._writer and name not in listed:
                    store.remove(self._root / name)

    def _live(self, pieces: list[dict[str, Any]], shards: int) -> list[tuple[dict[str, Any], int]]:
        """The pieces that a ring would still hold rows of, and how many of each."""
        room = [shard_capacity(self._capacity, shards, index) for index in range(shards)]
        live = []
        for entry in reversed(pieces):
            if rows := min(entry["rows"], room[entry["shard"]]):
                room[entry["shard"]] -= rows
                live.append((entry, rows))
        return live[::-1]

    def read(
        self, wanted: Collection[int], damaged: Callable[[Place, int], None]
    ) -> Iterator[tuple[int, Piece]]:
        """The rows for these shards. `damaged` hears of each file left out, with its rows."""
        dealt = 0
        for entry, rows in self._live(self._pieces, self._saved_by):
            if not (self.is_of_other_shards or entry["shard"] in wanted):
                continue
            piece = self._piece(entry)
            if piece is None:
                self._pieces = [other for other in self._pieces if other is not entry]
                damaged(self._root / entry["file"], rows)
            elif self.is_of_other_shards:
                for shard in wanted:
                    first = entry["rows"] - rows + (shard - dealt) % self._shards
                    yield shard, piece.part(slice(first, None, self._shards))
            else:
                yield entry["shard"], piece.part(slice(-rows, None))
            dealt += rows

    def _piece(self, entry: dict[str, Any]) -> Piece | None:
        """A store that keeps failing is an error, since the rows may well be there."""
        for pause in (*_PAUSE_SECONDS, None):
            try:
                data = store.read(self._root / entry["file"])
                break
            except FileNotFoundError:
                return None
            except OSError:
                if pause is None:
                    raise
                time.sleep(pause)
        is_sound = hashlib.sha256(data).hexdigest() == entry["sha256"]
        return Piece(**safetensors.numpy.load(data)) if is_sound else None
