"""One shard: a preallocated ring of rows, drawn uniformly. It never blocks."""

import threading
from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from headrace.core.messages import Block, Piece, ShardStats
from headrace.core.roles import RingShardRole
from headrace.core.status import ShardStatus
from headrace.replay_server.recent import Recent
from headrace.system.stopwatch import Stopwatch

SLOT_BITS = 40


class Shard(RingShardRole):
    def __init__(self, index: int, capacity: int, width: int, rng: np.random.Generator) -> None:
        self._index, self._rng = index, rng
        self._ring = np.empty((capacity, width), np.float32)
        self._written = self._changes = self.done = 0
        self._recent = Recent()
        self._lock = threading.RLock()
        self._clock = Stopwatch("idle")

    def __len__(self) -> int:
        return min(self._written, len(self._ring))

    def _stats(self) -> ShardStats:
        self._changes += 1
        return ShardStats(self._changes, len(self), self._mass(), self._written)

    def _mass(self) -> float:
        return len(self)

    def insert(self, chunk_id: Hashable, rows: NDArray[np.float32]) -> ShardStats:
        """Copy the rows in, unless this chunk came before."""
        if len(rows) > len(self._ring):
            raise ValueError(
                f"a chunk of {len(rows)} rows does not fit a ring of {len(self._ring)}"
            )
        with self._lock, self._clock.during("work"):
            if self._recent.add(chunk_id):
                self._append(Piece(rows))
            self.done += 1
            return self._stats()

    def _append(self, piece: Piece) -> None:
        start = self._written % len(self._ring)
        room = len(self._ring) - start
        for at, part in ((start, piece.part(slice(room))), (0, piece.part(slice(room, None)))):
            if len(part.rows):
                self._write(at, part)
        self._written += len(piece.rows)

    def _write(self, start: int, piece: Piece) -> None:
        self._ring[start : start + len(piece.rows)] = piece.rows

    def _read(self, slots: NDArray[np.int64]) -> Piece:
        return Piece(self._ring.take(slots, 0))

    def sample(self, count: int) -> Block:
        """Rows drawn with replacement. Their probabilities are within this shard."""
        with self._lock, self._clock.during("work"):
            self.done += 1
            slots, probabilities = self._draw(count)
            ids = slots | self._index << SLOT_BITS
            return Block(self._ring.take(slots, 0), ids, self._generations(slots), probabilities)

    def _draw(self, count: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        return self._rng.integers(len(self), size=count), np.full(count, 1 / len(self), np.float32)

    def _generations(self, slots: NDArray[np.int64]) -> NDArray[np.int64]:
        return (self._written - 1 - slots) // len(self._ring)

    def step(self) -> bool:
        return False  # it only answers calls

    def status(self) -> ShardStatus:
        with self._lock:
            return ShardStatus(rows=len(self), stats=self._stats(), seconds=self._clock.totals())

    def snapshot(self, since: int, most: int) -> tuple[Piece, int]:
        """Rows still held that came after the first `since`, and the `since` that follows them."""
        with self._lock, self._clock.during("work"):
            first = max(since, self._written - len(self._ring))
            end = min(first + most, self._written)
            return self._read(np.arange(first, end) % len(self._ring)), end

    def restore(self, piece: Piece) -> ShardStats:
        """Add rows of a snapshot, which may have come from shards of other sizes."""
        with self._lock:
            self._append(piece.part(slice(-len(self._ring), None)))
            return self._stats()
