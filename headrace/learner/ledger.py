"""The one account of rows stored and samples consumed. It holds the run's samples per insert."""

import threading
from typing import Any

from headrace.config.settings import Settings
from headrace.core.messages import ChunkReport, Lease
from headrace.core.status import Totals
from headrace.learner.leases import LEASES_PER_ACTOR, Leases


class Ledger:
    """The learner may draw while it is behind the ratio, and actors may run a band ahead of it.

    The band covers all that can be prefetched and every actor's leases. A learner that may not
    draw has consumed at least its share, or lacks the rows of a warm-up, and either leaves room
    for a lease: neither side can wait on the other for good.
    """

    def __init__(self, settings: Settings, incarnation: int) -> None:
        self._settings, self._leases = settings, Leases(incarnation)
        self.totals = Totals()
        self._drawn = 0  # samples consumed or on their way
        self._supply: dict[str, int] = {}  # the rows that each shard has been given
        self._closed = False
        self._lock = threading.RLock()

    def add_actor(self, actor: str) -> None:
        with self._lock:
            self._leases.add_actor(actor)

    def remove_actor(self, actor: str) -> None:
        with self._lock:
            self._leases.remove_actor(actor)

    def add_shard(self, shard: str, rows: int) -> None:
        with self._lock:
            self._supply[shard] = rows

    def remove_shard(self, shard: str) -> None:
        with self._lock:
            self._supply.pop(shard, None)

    def grant(self, prefetch_samples: int, now: float) -> list[tuple[str, Lease]]:
        """New leases, to the least busy actors first. Overdue ones lapse."""
        with self._lock:
            self._leases.lapse(now)
            grants = []
            while (
                self._supply
                and not self._closed
                and self._wants_steps()
                and self._has_room(prefetch_samples)
                and (grant := self._leases.give(now))
            ):
                grants.append(grant)
            return grants

    @property
    def _promised(self) -> int:
        return len(self._leases.open) * self._settings.chunk_rows

    @property
    def _supplied(self) -> int:
        return sum(self._supply.values())

    def _is_behind(self) -> bool:
        ratio, rows = self._settings.ratio, self.totals.rows_stored
        return self._drawn < ratio * rows if ratio else not self._drawn

    def _lacks_rows(self) -> bool:
        """The first chunks may be shorter than an n-step window, or replay may have been lost."""
        is_owed = self._is_behind() or not self.totals.rows_stored
        return is_owed and not (self._supplied or self._leases.open)

    def _wants_steps(self) -> bool:
        limit = self._settings.steps
        return limit is None or self._lacks_rows() or self.totals.env_steps + self._promised < limit

    def _has_room(self, prefetch_samples: int) -> bool:
        s = self._settings
        if s.ratio is None:
            return True
        wanted = (self.totals.samples + prefetch_samples) / s.ratio
        short = max(max(1, s.warmup_steps) - self._supplied, wanted - self.totals.rows_stored)
        return self._promised < short + LEASES_PER_ACTOR * self._leases.actors * s.chunk_rows

    def settle(self, chunk_report: ChunkReport, gradient_steps: int) -> None:
        """A lapsed lease's rows still count, since they are in replay."""
        with self._lock:
            self._leases.close(chunk_report.actor, chunk_report.lease)
            if chunk_report.shard in self._supply:
                self._supply[chunk_report.shard] += chunk_report.rows
            totals = self.totals
            totals.env_steps += chunk_report.steps
            totals.rows_stored += chunk_report.rows
            totals.rows_lost += chunk_report.lost_rows
            totals.chunks += 1
            totals.lag_sum += gradient_steps - chunk_report.weights_version
            totals.episodes += chunk_report.episodes
            totals.return_sum += chunk_report.return_sum
            totals.bad_steps += chunk_report.bad_steps
            for name, value in chunk_report.metric_sums.items():
                totals.metric_sums[name] = totals.metric_sums.get(name, 0.0) + value

    @property
    def _collected(self) -> bool:
        return not (self._leases.open or self._wants_steps())

    def _may_draw(self) -> bool:
        s, rows = self._settings, self._supplied
        if self._closed or rows == 0 or (rows < s.warmup_steps and not self._collected):
            return False
        return self._is_behind() or (s.ratio is None and not self._collected)

    def draw(self, samples: int) -> bool:
        """Book samples that are about to be requested, if the ratio allows any."""
        with self._lock:
            allowed = self._may_draw()
            self._drawn += samples * allowed
            return allowed

    def undraw(self, samples: int) -> None:
        """They will not come."""
        with self._lock:
            self._drawn -= samples

    def consume(self, samples: int, skipped_updates: int = 0) -> None:
        with self._lock:
            self.totals.samples += samples
            self.totals.skipped_updates += skipped_updates

    def close(self) -> None:
        self._closed = True

    @property
    def finished(self) -> bool:
        with self._lock:
            spent = self._collected and not self._may_draw() and self._drawn == self.totals.samples
            return self._closed or spent

    def snapshot(self) -> dict[str, Any]:
        with self._lock:
            return vars(self.totals) | {"metric_sums": dict(self.totals.metric_sums)}

    def restore(self, snapshot: dict[str, Any]) -> None:
        with self._lock:
            self.totals = Totals(**snapshot)
            self.totals.metric_sums = dict(self.totals.metric_sums)
            self._drawn = self.totals.samples
