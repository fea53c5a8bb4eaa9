"""Saved replay: files with pieces of each shard's rows, and a manifest that lists them in order."""

import errno
import hashlib
import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass

import safetensors.numpy

from headrace.core.errors import RunFailed
from headrace.core.messages import Piece
from headrace.core.roles import shard_capacity
from headrace.runs import folder, records, store
from headrace.runs.store import Place

_PIECE_FILE = re.compile(r"\.?(?P<writer>\d+)-(?P<number>\d+)\.safetensors.*")  # or a draft
_RETRY_SECONDS = (1, 5, 20)  # the pause after each failed read


@dataclass(frozen=True)
class _PieceEntry:
    """What the manifest records of one piece."""

    file: str
    shard: int
    rows: int
    sha256: str


@dataclass(frozen=True)
class _Manifest:
    shards: int
    pieces: list[_PieceEntry]  # the oldest first


def _check(manifest: _Manifest) -> None:
    """Raises if a manifest that has no seal lists what cannot be."""
    for entry in manifest.pieces:
        is_possible = 0 <= entry.shard < manifest.shards and entry.rows > 0
        if not (is_possible and _PIECE_FILE.fullmatch(entry.file)):
            raise records.Damaged(f"there can be no piece {entry}")


class SavedReplay:
    """Saves and reads the rows of a run's replay. Pieces are added, and then committed together.

    Pieces that another number of shards saved are dealt out anew when they are read. They stay in
    the manifest until one commit replaces them all.

    `writer` is this process's number, which keeps its file names apart from those of others.
    `confirm` raises if this process no longer holds the run. One thread at a time may use this.
    """

    def __init__(
        self, run: Place, capacity: int, shards: int, writer: int, confirm: Callable[[], None]
    ) -> None:
        self._run = run
        self._root = run / folder.REPLAY
        self._capacity = capacity
        self._shards = shards
        self._writer = writer
        self._confirm = confirm
        sound = records.read_index(self._root, _Manifest, _check)
        manifest = sound[0] if sound else _Manifest(shards, [])
        pieces = list(filter(None, map(_PIECE_FILE.fullmatch, store.names(self._root))))
        # The pieces stay until a commit replaces them.
        self.has_lost_manifest = bool(pieces) and not sound
        self._saved_shards = manifest.shards
        self._committed = manifest.pieces
        self._uncommitted: list[_PieceEntry] = []
        self._maybe_committed: set[str] = set()  # files in a commit that reported an error
        # A writer's number comes again if a lock file was deleted.
        own = [int(piece["number"]) for piece in pieces if int(piece["writer"]) == writer]
        self._files_written = max(own, default=0)

    @property
    def has_other_shard_count(self) -> bool:
        """Whether the committed pieces were saved by another number of shards than there is now."""
        return self._saved_shards != self._shards

    def add(self, shard: int, piece: Piece, spare_bytes: int) -> None:
        """Writes a piece's file, unless that would leave under `spare_bytes` for checkpoints."""
        arrays = {name: array for name, array in piece._asdict().items() if array is not None}
        data = safetensors.numpy.save(arrays)
        if not store.has_room(self._run, len(data) + spare_bytes):
            raise OSError(errno.ENOSPC, "The disk is nearly full")
        self._files_written += 1
        file = f"{self._writer}-{self._files_written}.safetensors"
        store.write(self._root / file, data)
        checksum = hashlib.sha256(data).hexdigest()
        self._uncommitted.append(_PieceEntry(file, shard, len(piece.rows), checksum))

    def commit(self) -> None:
        """Lists the added pieces in the manifest, and drops those that replay has overwritten."""
        if not self._uncommitted:
            return
        earlier = [] if self.has_other_shard_count else self._committed
        kept = [entry for entry, _ in self._still_held(earlier + self._uncommitted, self._shards)]
        self._confirm()
        if not store.is_local(self._root):  # an upload may land and still report an error
            self._maybe_committed |= {entry.file for entry in kept}
        records.write_index(self._root, asdict(_Manifest(self._shards, kept)))
        self.has_lost_manifest = False
        self._committed = kept
        self._saved_shards = self._shards
        self._maybe_committed = set()
        self.abandon()

    def abandon(self) -> None:
        """Removes the files that the manifest does not list. Those of a later writer stay."""
        self._uncommitted = []
        listed = self._maybe_committed | {entry.file for entry in self._committed}
        writers = range(self._writer if self.has_lost_manifest else 0, self._writer + 1)
        with suppress(OSError, RunFailed):
            self._confirm()
            for name in store.names(self._root):
                match = _PIECE_FILE.fullmatch(name)
                if match and int(match["writer"]) in writers and name not in listed:
                    store.remove(self._root / name)

    def read(
        self, wanted: Collection[int], damaged: Callable[[Place, int], None]
    ) -> Iterator[tuple[int, Piece]]:
        """Yields the pieces for the wanted shards, oldest first, each after its shard's index.

        `damaged` is called with each file that is left out, and its number of rows.
        """
        rows_dealt = 0
        for entry, rows in self._still_held(self._committed, self._saved_shards):
            if not (self.has_other_shard_count or entry.shard in wanted):
                continue
            piece = self._load(entry)
            first_held = entry.rows - rows
            if piece is None:
                self._committed = [other for other in self._committed if other is not entry]
                damaged(self._root / entry.file, rows)
            elif self.has_other_shard_count:  # deal the rows out in turn, as from one long piece
                for shard in wanted:
                    first = first_held + (shard - rows_dealt) % self._shards
                    yield shard, piece.part(slice(first, None, self._shards))
            else:
                yield entry.shard, piece.part(slice(first_held, None))
            rows_dealt += rows

    def _still_held(self, entries: list[_PieceEntry], shards: int) -> list[tuple[_PieceEntry, int]]:
        """The pieces that the shards have not overwritten, with the rows left of each."""
        room = [shard_capacity(self._capacity, shards, index) for index in range(shards)]
        held = []
        for entry in reversed(entries):
            rows = min(entry.rows, room[entry.shard])
            if rows:
                room[entry.shard] -= rows
                held.append((entry, rows))
        return held[::-1]

    def _load(self, entry: _PieceEntry) -> Piece | None:
        """None if the file is missing or damaged."""
        try:
            data = _read_with_retries(self._root / entry.file)
        except FileNotFoundError:
            return None
        if hashlib.sha256(data).hexdigest() != entry.sha256:
            return None
        piece = Piece(**safetensors.numpy.load(data))
        return piece if len(piece.rows) == entry.rows else None


def _read_with_retries(file: Place) -> bytes:
    """A store that keeps failing raises, since the rows may well be there."""
    for pause in _RETRY_SECONDS:
        try:
            return store.read(file)
        except FileNotFoundError:
            raise
        except OSError:
            time.sleep(pause)
    return store.read(file)
