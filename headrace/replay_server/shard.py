"""A shard of transitions: a preallocated ring buffer that is sampled uniformly."""

import threading
import time
from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from headrace.core.messages import Piece, SampledRows, ShardStats
from headrace.core.roles import RingShardRole
from headrace.core.status import Activity, ShardStatus
from headrace.replay_server.recent import RecentIds
from headrace.system.stopwatch import Clock, Stopwatch

SLOT_BITS = 40  # a row's id is its shard's index, and then this many bits for its slot


class Shard(RingShardRole):
    """Keeps the newest `capacity` rows. It only answers calls, and none waits for rows or room.

    A lock guards all its state, so any thread may call it.
    """

    def __init__(
        self,
        index: int,
        capacity: int,
        width: int,
        rng: np.random.Generator,
        clock: Clock = time.monotonic,
    ) -> None:
        self.work_count = 0
        self._index = index
        self._capacity = capacity
        self._rng = rng
        self._ring = np.empty((capacity, width), np.float32)
        self._written = 0
        self._stats_sequence = 0
        self._recent = RecentIds()
        self._lock = threading.RLock()
        self._stopwatch = Stopwatch(Activity.IDLE, clock)

    def __len__(self) -> int:
        return min(self._written, self._capacity)

    def insert(self, chunk_id: Hashable, rows: NDArray[np.float32]) -> ShardStats:
        """Copy a chunk's rows in, unless the chunk is a repeat."""
        if len(rows) > self._capacity:
            raise ValueError(f"a chunk of {len(rows)} rows does not fit a ring of {self._capacity}")
        with self._lock, self._stopwatch.during(Activity.WORK):
            if self._recent.add(chunk_id):
                self._append(Piece(rows))
            self.work_count += 1
            return self._stats()

    def sample(self, count: int) -> SampledRows:
        """Draw rows with replacement. Their probabilities are within this shard."""
        with self._lock, self._stopwatch.during(Activity.WORK):
            self.work_count += 1
            slots, probabilities = self._draw(count)
            ids = slots | self._index << SLOT_BITS
            return SampledRows(
                self._ring.take(slots, 0), ids, self._generations(slots), probabilities
            )

    def snapshot(self, since: int, most: int) -> tuple[Piece, int]:
        """Up to `most` rows still held of those after the first `since`, and the next `since`."""
        with self._lock, self._stopwatch.during(Activity.WORK):
            first = max(since, self._written - self._capacity)
            end = min(first + most, self._written)
            return self._read(np.arange(first, end) % self._capacity), end

    def restore(self, piece: Piece) -> ShardStats:
        """Append saved rows. If they are more than the ring holds, the newest are kept."""
        with self._lock:
            self._append(piece.part(slice(-self._capacity, None)))
            return self._stats()

    def step(self) -> bool:
        return False

    def status(self) -> ShardStatus:
        with self._lock:
            seconds = self._stopwatch.totals()
            return ShardStatus(rows=len(self), stats=self._stats(), seconds=seconds)

    def _stats(self) -> ShardStats:
        self._stats_sequence += 1
        return ShardStats(self._stats_sequence, len(self), self._mass(), self._written)

    def _append(self, piece: Piece) -> None:
        start = self._written % self._capacity
        room = self._capacity - start
        if len(piece.rows):
            self._write(start, piece.part(slice(room)))
        if len(piece.rows) > room:
            self._write(0, piece.part(slice(room, None)))
        self._written += len(piece.rows)

    def _generations(self, slots: NDArray[np.int64]) -> NDArray[np.int64]:
        """How many times each slot has been overwritten."""
        return (self._written - 1 - slots) // self._capacity

    # `PrioritisedShard` overrides the rest.

    def _mass(self) -> float:
        return len(self)

    def _write(self, start: int, piece: Piece) -> None:
        self._ring[start : start + len(piece.rows)] = piece.rows

    def _read(self, slots: NDArray[np.int64]) -> Piece:
        return Piece(self._ring.take(slots, 0))

    def _draw(self, count: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """Random slots, and the probability that each had."""
        slots = self._rng.integers(len(self), size=count)
        return slots, np.full(count, 1 / len(self), np.float32)
