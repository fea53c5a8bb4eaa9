"""The ledger for trajectories: each chunk is trained on once, within `max_lag` blocks."""

from typing import Any

from headrace.config.settings import DataSettings
from headrace.core.messages import ChunkReport
from headrace.learner.leases import LEASE_SECONDS
from headrace.learner.ledger import Ledger


class LagLedger(Ledger):
    """Bounds the policy lag by holding leases back, so that no chunk is dropped for its age.

    Chunks are used in the order of their leases, so each one's block is known in advance. A lease
    waits until the learner is within `max_lag` blocks of that one. A lost chunk only moves later
    ones forward, so a chunk that is stored in time is never too old.

    Only the prefetch thread calls `try_draw` and `drawn_chunks`.
    """

    def __init__(
        self,
        settings: DataSettings,
        incarnation: int,
        step_limit: int | None,
        lease_seconds: float = LEASE_SECONDS,
    ) -> None:
        super().__init__(settings, incarnation, step_limit, lease_seconds)
        self._block_chunks = settings.block_rows // settings.chunk_rows
        self._queued: dict[int, ChunkReport] = {}  # stored and not yet drawn, by lease number
        self._drawn_chunks: list[ChunkReport] = []

    def record(self, chunk: ChunkReport, gradient_steps: int) -> None:
        """Count a chunk, with its lag up to the block that will use it.

        A chunk whose lease has lapsed has lost its place in the order, and counts as lost.
        """
        with self._lock:
            if chunk.lease not in self._leases.open:
                chunk = chunk.lost()
            if chunk.rows:
                gradient_steps = self._gradient_steps_before_use(chunk.lease.number)
                self._queued[chunk.lease.number] = chunk
            super().record(chunk, gradient_steps)

    def try_draw(self, samples: int, rows_awaited: int = 0) -> bool:
        with self._lock:
            if not super().try_draw(samples):
                return False
            oldest = sorted(self._queued)[: self._block_chunks]
            self._drawn_chunks = [self._queued.pop(number) for number in oldest]
            return True

    def drawn_chunks(self) -> list[ChunkReport]:
        """The chunks that make up the last draw that was allowed."""
        return self._drawn_chunks

    def cancel_draw(self, samples: int) -> None:
        with self._lock:
            super().cancel_draw(samples)
            self._count_as_lost(self._settings.block_rows)

    def remove_shard(self, shard: str) -> None:
        with self._lock:
            super().remove_shard(shard)
            for number, chunk in list(self._queued.items()):
                if chunk.shard == shard:
                    del self._queued[number]
                    self._count_as_lost(chunk.rows)

    def restore(self, stored: dict[str, Any]) -> None:
        """Go on from a checkpoint. The chunks that were queued then count as lost."""
        with self._lock:
            super().restore(stored)
            blocks_used = self.totals.samples // self._settings.block_samples
            self._count_as_lost(self.totals.rows_stored - blocks_used * self._settings.block_rows)

    def _count_as_lost(self, rows: int) -> None:
        self.totals.rows_stored -= rows
        self.totals.rows_lost += rows

    def _gradient_steps_before_use(self, lease_number: int) -> int:
        undrawn = [*self._queued, *(lease.number for lease in self._leases.open)]
        blocks_ahead = sum(number < lease_number for number in undrawn) // self._block_chunks
        steps_drawn = self._samples_drawn // self._settings.batch_size
        return steps_drawn + blocks_ahead * self._settings.block_updates

    def _untrained_chunks(self) -> int:
        """The number of chunks that are leased, queued or drawn, and not yet trained on."""
        blocks_drawn = (self._samples_drawn - self.totals.samples) // self._settings.block_samples
        return len(self._leases.open) + len(self._queued) + blocks_drawn * self._block_chunks

    def _lacks_rows(self) -> bool:
        return False  # every chunk gives rows, and none is needed twice

    def _wants_steps(self) -> bool:
        is_last_block_short = self._untrained_chunks() % self._block_chunks > 0
        return super()._wants_steps() or is_last_block_short

    def _has_room(self, prefetch_samples: int) -> bool:
        return self._untrained_chunks() < (1 + self._settings.max_lag) * self._block_chunks

    def _may_draw(self, rows_awaited: int = 0) -> bool:
        open_numbers = (lease.number for lease in self._leases.open)
        oldest_open = next(open_numbers, self._leases.next_number)
        in_order = sum(number < oldest_open for number in self._queued)
        return not self._is_closed and in_order >= self._block_chunks
