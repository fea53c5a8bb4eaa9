"""A shard that draws by priority, as in Schaul et al., "Prioritized Experience Replay"."""

import time

import numpy as np
from numpy.typing import ArrayLike, NDArray

from headrace.core.messages import Piece, ShardStats
from headrace.core.roles import PrioritisedShardRole
from headrace.core.status import Activity
from headrace.replay_server.shard import SLOT_BITS, Shard
from headrace.replay_server.sum_tree import SumTree
from headrace.system.stopwatch import Clock

PRIORITY_RANGE = (1e-3, 1e6)  # every row can be drawn, and none can swamp the others in a sum
_SLOT_MASK = (1 << SLOT_BITS) - 1


class PrioritisedShard(Shard, PrioritisedShardRole):
    """Draws each row in proportion to its mass: its priority to the power of `exponent`."""

    def __init__(
        self,
        index: int,
        capacity: int,
        width: int,
        rng: np.random.Generator,
        exponent: float,
        clock: Clock = time.monotonic,
    ) -> None:
        super().__init__(index, capacity, width, rng, clock)
        self._tree = SumTree(capacity)
        self._exponent = exponent
        self._new_row_mass = 1.0

    def set_priorities(
        self,
        ids: NDArray[np.int64],
        generations: NDArray[np.int64],
        priorities: NDArray[np.float32],
        for_new_rows: float,
    ) -> ShardStats:
        """Update the priorities of sampled rows, except those overwritten since their draw."""
        with self._lock, self._stopwatch.during(Activity.WORK):
            slots = ids & _SLOT_MASK
            is_same_row = self._generations(slots) == generations
            self._tree.set(slots[is_same_row], self._to_masses(priorities[is_same_row]))
            self._new_row_mass = float(self._to_masses(for_new_rows))
            return self._stats()

    def _to_masses(self, priorities: ArrayLike) -> NDArray[np.float64]:
        finite = np.nan_to_num(np.asarray(priorities, np.float64))
        return finite.clip(*PRIORITY_RANGE) ** self._exponent

    def _mass(self) -> float:
        return self._tree.total

    def _write(self, start: int, piece: Piece) -> None:
        super()._write(start, piece)
        masses = self._new_row_mass if piece.masses is None else piece.masses
        self._tree.fill(start, start + len(piece.rows), masses)

    def _read(self, slots: NDArray[np.int64]) -> Piece:
        return super()._read(slots)._replace(masses=self._tree.masses.take(slots))

    def _draw(self, count: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        total = self._tree.total
        found = self._tree.find(total * self._rng.random(count))
        slots = np.minimum(found, len(self) - 1)  # rounding may carry a point past the last row
        return slots, (self._tree.masses.take(slots) / total).astype(np.float32)
