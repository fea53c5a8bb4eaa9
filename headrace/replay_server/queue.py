"""A shard for trajectories: it holds whole chunks, and gives each out once."""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.core.messages import Lease, Level
from headrace.core.stopwatch import Stopwatch
from headrace.replay_server.recent import Recent


class QueueShard:
    """It never blocks. The ledger's lag cap bounds what it holds."""

    def __init__(self) -> None:
        self._chunks: dict[Lease, NDArray[np.float32]] = {}
        self._recent = Recent()
        self._lock = threading.Lock()
        self._clock = Stopwatch("idle")

    def __len__(self) -> int:
        return sum(chunk.shape[0] * chunk.shape[1] for chunk in list(self._chunks.values()))

    def insert(self, lease: Lease, rows: NDArray[np.float32]) -> Level:
        """Keep a copy of a [T, N, width] chunk, unless it came before."""
        with self._lock, self._clock.during("work"):
            if self._recent.add(lease):
                self._chunks[lease] = rows.copy()  # a view would pin its message in Ray
            return Level(0, len(self), len(self))

    def take(self, leases: list[Lease]) -> NDArray[np.float32]:
        """These chunks side by side. Any older ones were given up as lost, and are dropped."""
        with self._lock, self._clock.during("work"):
            taken, newest = [self._chunks[lease] for lease in leases], max(leases)
            self._chunks = {lease: rows for lease, rows in self._chunks.items() if lease > newest}
            return np.concatenate(taken, axis=1)

    def step(self) -> bool:
        return False  # it only answers calls

    def status(self) -> dict[str, Any]:
        return {"rows": len(self), "seconds": self._clock.totals()}

    def snapshot(self) -> dict[str, Any]:
        return {}  # a new learner's lag cap would not cover old chunks

    def restore(self, snapshot: dict[str, Any]) -> None:
        with self._lock:
            self._chunks = {}
