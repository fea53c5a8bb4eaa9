"""One shard: a preallocated ring of rows, drawn uniformly. It never blocks."""

import threading
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.core.messages import Block, Level
from headrace.core.stopwatch import Stopwatch
from headrace.replay_server.recent import Recent

SLOT_BITS = 40


class Shard:
    def __init__(self, index: int, capacity: int, width: int, rng: np.random.Generator) -> None:
        self._index, self._rng = index, rng
        self._ring = np.empty((capacity, width), np.float32)
        self._written = self._changes = 0
        self._recent = Recent()
        self._lock = threading.RLock()
        self._clock = Stopwatch("idle")

    def __len__(self) -> int:
        return min(self._written, len(self._ring))

    def _level(self) -> Level:
        self._changes += 1
        return Level(self._changes, len(self), self._mass())

    def _mass(self) -> float:
        return len(self)

    def insert(self, chunk_id: Hashable, rows: NDArray[np.float32]) -> Level:
        """Copy the rows in, unless this chunk came before."""
        capacity = len(self._ring)
        if len(rows) > capacity:
            raise ValueError(f"a chunk of {len(rows)} rows does not fit a ring of {capacity}")
        with self._lock, self._clock.during("work"):
            if self._recent.add(chunk_id):
                start = self._written % capacity
                for at, part in ((start, rows[: capacity - start]), (0, rows[capacity - start :])):
                    if len(part):
                        self._write(at, part)
                self._written += len(rows)
            return self._level()

    def _write(self, start: int, rows: NDArray[np.float32]) -> None:
        self._ring[start : start + len(rows)] = rows

    def sample(self, count: int) -> Block:
        """Rows drawn with replacement. Their probabilities are within this shard."""
        with self._lock, self._clock.during("work"):
            slots, probabilities = self._draw(count)
            ids = slots | self._index << SLOT_BITS
            return Block(self._ring.take(slots, 0), ids, self._generations(slots), probabilities)

    def _draw(self, count: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        return self._rng.integers(len(self), size=count), np.full(count, 1 / len(self), np.float32)

    def _generations(self, slots: NDArray[np.int64]) -> NDArray[np.int64]:
        return (self._written - 1 - slots) // len(self._ring)

    def step(self) -> bool:
        return False  # it only answers calls

    def status(self) -> dict[str, Any]:
        return {"rows": len(self), "seconds": self._clock.totals()}

    def snapshot(self) -> dict[str, Any]:
        with self._lock:
            return {
                "rows": self._ring[: len(self)].copy(),
                "written": self._written,
                "changes": self._changes,
                "recent": list(self._recent),
                "rng": self._rng.bit_generator.state,
            }

    def restore(self, snapshot: dict[str, Any]) -> None:
        with self._lock:
            self._ring[: len(snapshot["rows"])] = snapshot["rows"]
            self._written, self._changes = snapshot["written"], snapshot["changes"]
            self._recent = Recent(snapshot["recent"])
            self._rng.bit_generator.state = snapshot["rng"]
