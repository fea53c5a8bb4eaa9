"""A shard that draws by priority, as in Schaul et al., "Prioritized Experience Replay"."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.core.messages import Piece, ShardStats
from headrace.core.roles import PrioritisedShardRole
from headrace.replay_server.shard import SLOT_BITS, Shard
from headrace.replay_server.sum_tree import SumTree

PRIORITY_RANGE = (1e-3, 1e6)  # every row can be drawn, and none can drown the others' sums


class PrioritisedShard(Shard, PrioritisedShardRole):
    """A row's mass is its priority to the power of `exponent`."""

    def __init__(
        self, index: int, capacity: int, width: int, rng: np.random.Generator, exponent: float
    ) -> None:
        super().__init__(index, capacity, width, rng)
        self._tree, self._exponent = SumTree(capacity), exponent
        self._new_mass = 1.0

    def _masses(self, priorities: Any) -> Any:
        return np.nan_to_num(np.float64(priorities)).clip(*PRIORITY_RANGE) ** self._exponent

    def _mass(self) -> float:
        return self._tree.total

    def _write(self, start: int, piece: Piece) -> None:
        super()._write(start, piece)
        masses = self._new_mass if piece.masses is None else piece.masses
        self._tree.fill(start, start + len(piece.rows), masses)

    def _read(self, slots: NDArray[np.int64]) -> Piece:
        return super()._read(slots)._replace(masses=self._tree.masses.take(slots))

    def _draw(self, count: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        total = self._tree.total
        # A rounding may carry a point just past the last row.
        slots = np.minimum(self._tree.find(total * self._rng.random(count)), len(self) - 1)
        return slots, (self._tree.masses.take(slots) / total).astype(np.float32)

    def set_priorities(
        self,
        ids: NDArray[np.int64],
        generations: NDArray[np.int64],
        priorities: NDArray[np.float32],
        for_new_rows: float,
    ) -> ShardStats:
        """Rows that have been overwritten since they were drawn are left alone."""
        with self._lock, self._clock.during("work"):
            slots = ids & (1 << SLOT_BITS) - 1
            same = self._generations(slots) == generations
            self._tree.set(slots[same], self._masses(priorities[same]))
            self._new_mass = float(self._masses(for_new_rows))
            return self._stats()
