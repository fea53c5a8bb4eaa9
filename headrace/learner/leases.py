"""Tracks which actor holds which lease, and when each lease lapses."""

from headrace.core.messages import Lease

LEASES_PER_ACTOR = 3  # one on its way to a shard, one being collected, one waiting
LEASE_SECONDS = 300.0  # the least that a lease lasts
_SWEEP_SECONDS = 1.0


class Leases:
    """The table of open leases. The ledger owns it, and uses it only under its own lock.

    A lease lasts for `seconds` at first. If a chunk is reported after its lease has lapsed, its
    actor was only slow, and leases last twice as long from then on.

    No call costs more with more actors, except a sweep for overdue leases once a second.
    """

    def __init__(self, incarnation: int, seconds: float) -> None:
        self.next_number = 0
        self.open: dict[Lease, float] = {}  # with their deadlines, oldest first
        self._incarnation = incarnation
        self._seconds = seconds
        self._lapsed: dict[Lease, float] = {}  # not reported since, with the seconds then in force
        self._held: dict[str, list[Lease]] = {}
        # Entry n is an ordered set of the actors that hold n leases, longest there first.
        self._actors_by_load: list[dict[str, None]] = [{} for _ in range(LEASES_PER_ACTOR + 1)]
        self._last_closed: dict[str, Lease] = {}  # by actor, since the last call of `lapse`
        self._next_sweep = float("-inf")

    @property
    def actor_count(self) -> int:
        return len(self._held)

    def add_actor(self, actor: str) -> None:
        """Start this actor with no leases, cancelling any that its predecessor held."""
        self.remove_actor(actor)
        self._set_held(actor, [])

    def remove_actor(self, actor: str) -> None:
        held = self._held.pop(actor, [])
        self._actors_by_load[len(held)].pop(actor, None)
        for lease in held:
            del self.open[lease]

    def grant(self, now: float) -> tuple[str, Lease] | None:
        """Open a lease for the actor that holds the fewest. None if all hold the most allowed."""
        actor = self._least_busy()
        if actor is None:
            return None
        lease = Lease(self._incarnation, self.next_number)
        self.next_number += 1
        self.open[lease] = now + self._seconds
        self._set_held(actor, [*self._held[actor], lease])
        return actor, lease

    def close(self, actor: str, lease: Lease) -> None:
        """Close a lease whose chunk has been reported."""
        if lease in self._lapsed:
            self._seconds = max(self._seconds, 2 * self._lapsed.pop(lease))
        self._last_closed[actor] = lease
        self._drop(actor, lease)

    def lapse(self, now: float) -> None:
        """Drop the overdue leases. Time spent queued behind a reported lease does not count."""
        for actor, closed in self._last_closed.items():
            for lease in self._held.get(actor, ()):
                if lease > closed:
                    self.open[lease] = now + self._seconds
        self._last_closed = {}
        if now < self._next_sweep:
            return
        self._next_sweep = now + _SWEEP_SECONDS
        for actor, held in list(self._held.items()):
            for lease in held:
                if self.open[lease] <= now:
                    self._lapsed[lease] = self._seconds
                    self._drop(actor, lease)

    def _least_busy(self) -> str | None:
        for actors in self._actors_by_load[:LEASES_PER_ACTOR]:
            if actors:
                return next(iter(actors))
        return None

    def _drop(self, actor: str, lease: Lease) -> None:
        held = self._held.get(actor, [])
        if lease in held:
            del self.open[lease]
            self._set_held(actor, [other for other in held if other != lease])

    def _set_held(self, actor: str, leases: list[Lease]) -> None:
        load_before = len(self._held.get(actor, ()))
        self._actors_by_load[load_before].pop(actor, None)
        self._held[actor] = leases
        self._actors_by_load[len(leases)][actor] = None
