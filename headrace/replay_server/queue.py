"""A shard of trajectories: it holds whole chunks, and gives each out once."""

import threading
import time

import numpy as np
from numpy.typing import NDArray

from headrace.core.messages import Lease
from headrace.core.roles import QueueShardRole
from headrace.core.status import Activity, ShardStatus
from headrace.replay_server.recent import RecentIds
from headrace.system.stopwatch import Clock, Stopwatch


class QueueShard(QueueShardRole):
    """Holds chunks by their leases. It has no capacity, since the ledger's lag limit bounds it.

    It only answers calls, and what it holds is never saved. A lock lets any thread call it.
    """

    def __init__(self, clock: Clock = time.monotonic) -> None:
        self.work_count = 0
        self._chunks: dict[Lease, NDArray[np.float32]] = {}
        self._recent = RecentIds()
        self._lock = threading.Lock()
        self._stopwatch = Stopwatch(Activity.IDLE, clock)

    def __len__(self) -> int:
        return sum(chunk.shape[0] * chunk.shape[1] for chunk in list(self._chunks.values()))

    def insert(self, lease: Lease, rows: NDArray[np.float32]) -> None:
        """Keep a copy of a [T, N, width] chunk, unless it is a repeat."""
        with self._lock, self._stopwatch.during(Activity.WORK):
            if self._recent.add(lease):
                self._chunks[lease] = rows.copy()  # a view would pin its message in Ray's store
            self.work_count += 1

    def take(self, leases: list[Lease]) -> list[NDArray[np.float32]]:
        """Remove these chunks, and return them. The reader joins them, so that costs one copy.

        Any older chunks are dropped, since the ledger has counted them as lost.
        """
        with self._lock, self._stopwatch.during(Activity.WORK):
            taken = [self._chunks[lease] for lease in leases]
            newest = max(leases)
            self._chunks = {lease: rows for lease, rows in self._chunks.items() if lease > newest}
            return taken

    def step(self) -> bool:
        return False

    def status(self) -> ShardStatus:
        return ShardStatus(rows=len(self), stats=None, seconds=self._stopwatch.totals())
