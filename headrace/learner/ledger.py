"""The run's one account of rows stored and samples consumed, which enforces their ratio."""

import threading
from copy import deepcopy
from typing import Any

from headrace.config.settings import DataSettings
from headrace.core.messages import ChunkReport, Lease
from headrace.core.status import Totals
from headrace.learner.leases import LEASE_SECONDS, LEASES_PER_ACTOR, Leases


class Ledger:
    """Decides when the learner may draw from replay, and when an actor may collect a chunk.

    The learner may draw while it is behind the ratio. The actors may lead it by a margin, the
    "band": all that can be prefetched, plus every actor's leases. Whenever the learner cannot draw,
    because it has consumed its share or is still warming up, there is room for a lease. So the two
    sides cannot deadlock.

    The step, call and prefetch threads all use it, and one lock guards its state.
    """

    def __init__(
        self,
        settings: DataSettings,
        incarnation: int,
        step_limit: int | None,
        lease_seconds: float = LEASE_SECONDS,
    ) -> None:
        self.incarnation = incarnation
        self.totals = Totals()
        self._settings = settings
        self._step_limit = step_limit
        self._leases = Leases(incarnation, lease_seconds)
        self._samples_drawn = 0  # consumed, or on their way to the learner
        self._rows_by_shard: dict[str, int] = {}  # all that each was given, overwritten or not
        self._is_closed = False
        self._lock = threading.RLock()

    def add_actor(self, actor: str) -> None:
        with self._lock:
            self._leases.add_actor(actor)

    def remove_actor(self, actor: str) -> None:
        with self._lock:
            self._leases.remove_actor(actor)

    def add_shard(self, shard: str, rows: int) -> None:
        with self._lock:
            self._rows_by_shard[shard] = rows

    def remove_shard(self, shard: str) -> None:
        with self._lock:
            self._rows_by_shard.pop(shard, None)

    def grant(self, prefetch_samples: int, now: float) -> list[tuple[str, Lease]]:
        """Open all the leases that there is room for, and return each with its actor.

        Overdue leases lapse first. `prefetch_samples` is the most that the learner fetches ahead.
        """
        with self._lock:
            self._leases.lapse(now)
            grants: list[tuple[str, Lease]] = []
            if self._is_closed or not self._rows_by_shard:
                return grants
            while self._wants_steps() and self._has_room(prefetch_samples):
                grant = self._leases.grant(now)
                if grant is None:
                    break
                grants.append(grant)
            return grants

    def record(self, chunk: ChunkReport, gradient_steps: int) -> None:
        """Count a chunk, and close its lease. A lapsed lease's rows count, being in replay."""
        with self._lock:
            self._leases.close(chunk.actor, chunk.lease)
            if chunk.shard in self._rows_by_shard:
                self._rows_by_shard[chunk.shard] += chunk.rows
            totals = self.totals
            totals.env_steps += chunk.steps
            totals.rows_stored += chunk.rows
            totals.rows_lost += chunk.lost_rows
            totals.chunks += 1
            totals.lag_sum += gradient_steps - chunk.weights_version
            totals.episodes += chunk.episodes
            totals.return_sum += chunk.return_sum
            totals.bad_steps += chunk.bad_steps
            for name, value in chunk.metric_sums.items():
                totals.metric_sums[name] = totals.metric_sums.get(name, 0.0) + value
            for name, count in chunk.metrics_not_finite.items():
                totals.metrics_not_finite[name] = totals.metrics_not_finite.get(name, 0) + count

    def try_draw(self, samples: int, rows_awaited: int = 0) -> bool:
        """Book samples that are about to be requested, and return whether the ratio allows it.

        `rows_awaited` are stored but cannot be drawn yet, and do not count.
        """
        with self._lock:
            if not self._may_draw(rows_awaited):
                return False
            self._samples_drawn += samples
            return True

    def cancel_draw(self, samples: int) -> None:
        """Take back samples that were booked and will not arrive."""
        with self._lock:
            self._samples_drawn -= samples

    def consume(self, samples: int, skipped_updates: int = 0) -> None:
        """Count samples that have been trained on."""
        with self._lock:
            self.totals.samples += samples
            self.totals.skipped_updates += skipped_updates

    def close(self) -> None:
        """Allow no more leases or draws."""
        self._is_closed = True

    @property
    def is_finished(self) -> bool:
        """Whether it is closed, or every step has been collected and every sample consumed."""
        with self._lock:
            if self._is_closed:
                return True
            is_all_drawn = self._is_all_collected() and not self._may_draw()
            return is_all_drawn and self._samples_drawn == self.totals.samples

    def copy_totals(self) -> Totals:
        """A consistent copy of the totals."""
        with self._lock:
            return deepcopy(self.totals)

    def restore(self, stored: dict[str, Any]) -> None:
        """Go on from the totals in a checkpoint. Any that it lacks start at zero."""
        with self._lock:
            self.totals = Totals(**deepcopy(stored))
            self._samples_drawn = self.totals.samples

    # The rules. Each is called with the lock held.

    @property
    def _rows_leased(self) -> int:
        return len(self._leases.open) * self._settings.chunk_rows

    @property
    def _rows_in_shards(self) -> int:
        return sum(self._rows_by_shard.values())

    def _is_learner_behind(self, rows_awaited: int = 0) -> bool:
        ratio = self._settings.ratio
        if ratio is None:
            return self._samples_drawn == 0
        return self._samples_drawn < ratio * (self.totals.rows_stored - rows_awaited)

    def _lacks_rows(self) -> bool:
        """Whether the learner has work to do, and no rows are in replay or on their way.

        The first chunks may be shorter than an n-step window, or replay may have been lost.
        """
        has_work = self._is_learner_behind() or self.totals.rows_stored == 0
        return has_work and self._rows_in_shards == 0 and not self._leases.open

    def _wants_steps(self) -> bool:
        if self._step_limit is None or self._lacks_rows():
            return True
        return self.totals.env_steps + self._rows_leased < self._step_limit

    def _has_room(self, prefetch_samples: int) -> bool:
        """Whether one more lease would keep the actors within their band."""
        settings = self._settings
        if settings.ratio is None:
            return True
        for_warmup = max(1, settings.warmup_steps) - self._rows_in_shards
        rows_wanted = (self.totals.samples + prefetch_samples) / settings.ratio
        for_ratio = rows_wanted - self.totals.rows_stored
        for_leases = LEASES_PER_ACTOR * self._leases.actor_count * settings.chunk_rows
        return self._rows_leased < max(for_warmup, for_ratio) + for_leases

    def _is_all_collected(self) -> bool:
        return not self._leases.open and not self._wants_steps()

    def _may_draw(self, rows_awaited: int = 0) -> bool:
        rows = self._rows_in_shards - rows_awaited
        if self._is_closed or rows <= 0:
            return False
        if rows < self._settings.warmup_steps and not self._is_all_collected():
            return False
        if self._is_learner_behind(rows_awaited):
            return True
        return self._settings.ratio is None and not self._is_all_collected()
