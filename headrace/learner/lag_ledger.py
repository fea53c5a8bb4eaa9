"""The ledger for trajectories: each chunk is trained on once, and none is too old by then."""

from typing import Any

from headrace.config.settings import Settings
from headrace.core.messages import ChunkReport
from headrace.learner.ledger import Ledger


class LagLedger(Ledger):
    """Chunks are used in the order of their leases, so each one's block is known in advance.

    A lease is held back until the learner is within `max_lag` blocks of that one. A lost chunk only
    moves later ones forward, so no chunk that is stored in time is ever too old.
    """

    def __init__(self, settings: Settings, incarnation: int) -> None:
        super().__init__(settings, incarnation)
        self._line: dict[int, ChunkReport] = {}  # stored and not yet drawn, by lease number
        self._block_chunks = settings.block_rows // settings.chunk_rows

    def _chunks_ahead(self) -> int:
        """Those that are promised, stored or drawn, and not yet trained on."""
        blocks = (self._drawn - self.totals.samples) // self._settings.block_samples
        return len(self._leases.open) + len(self._line) + blocks * self._block_chunks

    def _lacks_rows(self) -> bool:
        return False  # every chunk gives rows, and none is needed twice

    def _wants_steps(self) -> bool:
        """The last block is made whole."""
        return super()._wants_steps() or self._chunks_ahead() % self._block_chunks > 0

    def _has_room(self, prefetch_samples: int) -> bool:
        return self._chunks_ahead() < (1 + self._settings.max_lag) * self._block_chunks

    def settle(self, chunk_report: ChunkReport, gradient_steps: int) -> None:
        """A lapsed lease has lost its place in the line. Lag counts up to the chunk's use."""
        with self._lock:
            if chunk_report.lease not in self._leases.open:
                chunk_report = chunk_report.lost()
            if chunk_report.rows:
                waiting = (*self._line, *(lease.number for lease in self._leases.open))
                blocks = sum(n < chunk_report.lease.number for n in waiting) // self._block_chunks
                s = self._settings
                gradient_steps = self._drawn // s.batch_size + blocks * s.block_updates
                self._line[chunk_report.lease.number] = chunk_report
            super().settle(chunk_report, gradient_steps)

    def _may_draw(self) -> bool:
        awaited = next((lease.number for lease in self._leases.open), self._leases.given)
        ready = sum(number < awaited for number in self._line)
        return not self._closed and ready >= self._block_chunks

    def draw(self, samples: int) -> bool:
        with self._lock:
            if allowed := super().draw(samples):
                self._next = [self._line.pop(n) for n in sorted(self._line)[: self._block_chunks]]
            return allowed

    def drawn_chunks(self) -> list[ChunkReport]:
        """Those of the last draw that was allowed."""
        return self._next

    def remove_shard(self, shard: str) -> None:
        with self._lock:
            super().remove_shard(shard)
            for number in [
                n for n, chunk_report in self._line.items() if chunk_report.shard == shard
            ]:
                self._lose(self._line.pop(number).rows)

    def undraw(self, samples: int) -> None:
        with self._lock:
            super().undraw(samples)
            self._lose(self._settings.block_rows)

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Chunks that were waiting are too old for the new learner's cap."""
        with self._lock:
            super().restore(snapshot)
            s = self._settings
            used = self.totals.samples // s.block_samples * s.block_rows
            self._lose(self.totals.rows_stored - used)

    def _lose(self, rows: int) -> None:
        self.totals.rows_stored -= rows
        self.totals.rows_lost += rows
