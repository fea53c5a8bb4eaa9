"""One shard: a preallocated ring of rows. It never blocks."""

import threading
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.core.messages import Block
from headrace.core.stopwatch import Stopwatch

_REMEMBERED_CHUNKS = 65_536
SLOT_BITS = 40


class Shard:
    def __init__(self, index: int, capacity: int, width: int, rng: np.random.Generator) -> None:
        self._index, self._rng = index, rng
        self._ring = np.empty((capacity, width), np.float32)
        self._written = 0
        self._recent: dict[Hashable, None] = {}
        self._lock = threading.Lock()
        self._clock = Stopwatch("idle")

    def __len__(self) -> int:
        return min(self._written, len(self._ring))

    def insert(self, chunk_id: Hashable, rows: NDArray[np.float32]) -> int:
        """Copy the rows in, unless this chunk came before. Returns the rows now held."""
        capacity = len(self._ring)
        if len(rows) > capacity:
            raise ValueError(f"a chunk of {len(rows)} rows does not fit a ring of {capacity}")
        with self._lock, self._clock.during("work"):
            if chunk_id not in self._recent:
                start = self._written % capacity
                before_end = min(len(rows), capacity - start)
                self._ring[start : start + before_end] = rows[:before_end]
                self._ring[: len(rows) - before_end] = rows[before_end:]
                self._written += len(rows)
                self._recent[chunk_id] = None
                if len(self._recent) > _REMEMBERED_CHUNKS:
                    del self._recent[next(iter(self._recent))]
            return len(self)

    def sample(self, count: int) -> Block:
        """Rows drawn uniformly with replacement. Their probabilities are within this shard."""
        with self._lock, self._clock.during("work"):
            slots = self._rng.integers(len(self), size=count)
            return Block(
                rows=self._ring.take(slots, axis=0),
                ids=slots | self._index << SLOT_BITS,
                generations=(self._written - 1 - slots) // len(self._ring),
                probabilities=np.full(count, 1 / len(self), np.float32),
            )

    def step(self) -> bool:
        return False  # it only answers calls

    def status(self) -> dict[str, Any]:
        return {"rows": len(self), "seconds": self._clock.totals()}

    def snapshot(self) -> dict[str, Any]:
        with self._lock:
            return {
                "rows": self._ring[: len(self)].copy(),
                "written": self._written,
                "recent": list(self._recent),
                "rng": self._rng.bit_generator.state,
            }

    def restore(self, snapshot: dict[str, Any]) -> None:
        with self._lock:
            self._ring[: len(snapshot["rows"])] = snapshot["rows"]
            self._written = snapshot["written"]
            self._recent = dict.fromkeys(snapshot["recent"])
            self._rng.bit_generator.state = snapshot["rng"]
