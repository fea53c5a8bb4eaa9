"""The one account of rows stored and samples consumed. It holds the run's samples per insert."""

import threading
from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

from headrace.core.messages import Lease, Receipt
from headrace.core.settings import Settings

LEASES_PER_ACTOR = 3  # one on its way to a shard, one being collected, one waiting
LEASE_SECONDS = 300.0


@dataclass
class Totals:
    env_steps: int = 0
    rows_stored: int = 0
    rows_lost: int = 0
    samples: int = 0
    chunks: int = 0
    lag_sum: int = 0  # over chunks, in gradient steps
    episodes: int = 0
    return_sum: float = 0.0
    bad_steps: int = 0
    metric_sums: dict[str, float] = field(default_factory=dict)


class Ledger:
    """The learner may draw while it is behind the ratio, and actors may run a band ahead of it.

    The band covers all that can be prefetched and every actor's leases. A learner that may not
    draw has consumed at least its share, so it always leaves room for a lease: neither side can
    wait on the other for good.
    """

    def __init__(self, settings: Settings, epoch: int) -> None:
        self._settings, self._epoch = settings, epoch
        self.totals = Totals()
        self._drawn = 0  # samples consumed or on their way
        self._granted = 0
        self._actors: list[str] = []
        self._open: dict[Lease, tuple[str, float]] = {}
        self._answered: dict[str, int] = {}  # each actor's newest receipt since the last grant
        self._closed = False
        self._lock = threading.RLock()

    def enlist(self, actor: str) -> None:
        with self._lock:
            if actor not in self._actors:
                self._actors.append(actor)

    def grant(self, prefetch_samples: int, now: float) -> list[tuple[str, Lease]]:
        """New leases, to the least busy actors first. Overdue ones lapse."""
        with self._lock:
            for lease, (actor, _) in self._open.items():  # time spent queued does not count
                if self._answered.get(actor, lease.number) < lease.number:
                    self._open[lease] = (actor, now + LEASE_SECONDS)
            self._answered = {}
            self._open = {lease: held for lease, held in self._open.items() if held[1] > now}
            busy = Counter(actor for actor, _ in self._open.values())
            grants = []
            while (
                self._actors
                and not self._closed
                and self._wants_steps()
                and self._has_room(prefetch_samples)
            ):
                actor = min(self._actors, key=busy.__getitem__)
                if busy[actor] >= LEASES_PER_ACTOR:
                    break
                self._actors.remove(actor)
                self._actors.append(actor)  # ties go round
                lease = Lease(self._epoch, self._granted)
                self._granted += 1
                busy[actor] += 1
                self._open[lease] = (actor, now + LEASE_SECONDS)
                grants.append((actor, lease))
            return grants

    @property
    def _promised(self) -> int:
        return len(self._open) * self._settings.chunk_rows

    def _wants_steps(self) -> bool:
        """The first chunks may give no row, if they are shorter than an n-step window."""
        limit, totals = self._settings.steps, self.totals
        is_empty = not (totals.rows_stored or self._open)
        return limit is None or is_empty or totals.env_steps + self._promised < limit

    def _has_room(self, prefetch_samples: int) -> bool:
        s = self._settings
        if s.ratio is None:
            return True
        needed = max(s.warmup_steps, (self.totals.samples + prefetch_samples) / s.ratio)
        band = LEASES_PER_ACTOR * len(self._actors) * s.chunk_rows
        return self.totals.rows_stored + self._promised < needed + band

    def settle(self, receipt: Receipt, gradient_steps: int) -> None:
        """A lapsed lease's rows still count, since they are in replay."""
        with self._lock:
            self._open.pop(receipt.lease, None)
            self._answered[receipt.actor] = receipt.lease.number
            totals = self.totals
            totals.env_steps += receipt.steps
            totals.rows_stored += receipt.rows
            totals.rows_lost += receipt.lost_rows
            totals.chunks += 1
            totals.lag_sum += gradient_steps - receipt.weights_version
            totals.episodes += receipt.episodes
            totals.return_sum += receipt.return_sum
            totals.bad_steps += receipt.bad_steps
            for name, value in receipt.metric_sums.items():
                totals.metric_sums[name] = totals.metric_sums.get(name, 0.0) + value

    @property
    def _collected(self) -> bool:
        return not (self._open or self._wants_steps())

    def _may_draw(self) -> bool:
        s, rows = self._settings, self.totals.rows_stored
        if self._closed or rows == 0 or (rows < s.warmup_steps and not self._collected):
            return False
        if s.ratio is None:
            return not (self._collected and self._drawn)
        return self._drawn < s.ratio * rows

    def draw(self, samples: int) -> bool:
        """Book samples that are about to be requested, if the ratio allows any."""
        with self._lock:
            allowed = self._may_draw()
            self._drawn += samples * allowed
            return allowed

    def consume(self, samples: int) -> None:
        with self._lock:
            self.totals.samples += samples

    def close(self) -> None:
        self._closed = True

    @property
    def finished(self) -> bool:
        with self._lock:
            spent = self._collected and not self._may_draw() and self._drawn == self.totals.samples
            return self._closed or spent

    def snapshot(self) -> dict[str, Any]:
        with self._lock:
            return asdict(self.totals)

    def restore(self, snapshot: dict[str, Any]) -> None:
        with self._lock:
            self.totals = Totals(**snapshot)
            self._drawn = self.totals.samples
