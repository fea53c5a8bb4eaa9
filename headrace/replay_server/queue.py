"""A shard for trajectories: it holds whole chunks, and gives each out once."""

import threading

import numpy as np
from numpy.typing import NDArray

from headrace.core.messages import Lease
from headrace.core.roles import QueueShardRole
from headrace.core.status import ShardStatus
from headrace.replay_server.recent import Recent
from headrace.system.stopwatch import Stopwatch


class QueueShard(QueueShardRole):
    """It never blocks. The ledger's lag cap bounds what it holds, which is never saved."""

    def __init__(self) -> None:
        self._chunks: dict[Lease, NDArray[np.float32]] = {}
        self._recent, self.done = Recent(), 0
        self._lock = threading.Lock()
        self._clock = Stopwatch("idle")

    def __len__(self) -> int:
        return sum(chunk.shape[0] * chunk.shape[1] for chunk in list(self._chunks.values()))

    def insert(self, lease: Lease, rows: NDArray[np.float32]) -> None:
        """Keep a copy of a [T, N, width] chunk, unless it came before."""
        with self._lock, self._clock.during("work"):
            if self._recent.add(lease):
                self._chunks[lease] = rows.copy()  # a view would pin its message in Ray
            self.done += 1

    def take(self, leases: list[Lease]) -> NDArray[np.float32]:
        """These chunks side by side. Any older ones were given up as lost, and are dropped."""
        with self._lock, self._clock.during("work"):
            taken, newest = [self._chunks[lease] for lease in leases], max(leases)
            self._chunks = {lease: rows for lease, rows in self._chunks.items() if lease > newest}
            return np.concatenate(taken, axis=1)

    def step(self) -> bool:
        return False  # it only answers calls

    def status(self) -> ShardStatus:
        return ShardStatus(rows=len(self), stats=None, seconds=self._clock.totals())
