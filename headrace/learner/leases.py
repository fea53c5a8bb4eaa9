"""Which actor holds which lease. No call costs more with more actors, but one sweep a second."""

from headrace.core.messages import Lease

LEASES_PER_ACTOR = 3  # one on its way to a shard, one being collected, one waiting
LEASE_SECONDS = 300.0
_SWEEP_SECONDS = 1.0


class Leases:
    def __init__(self, incarnation: int) -> None:
        self._incarnation = incarnation
        self.given = 0
        self.open: dict[Lease, float] = {}  # with their deadlines, oldest first
        self._held: dict[str, list[Lease]] = {}
        # The actors by how many they hold, each in the order that they came to it.
        self._ranks: list[dict[str, None]] = [{} for _ in range(LEASES_PER_ACTOR + 1)]
        self._answered: dict[str, Lease] = {}  # each actor's newest receipt since the last call
        self._sweep_at = float("-inf")

    @property
    def actors(self) -> int:
        return len(self._held)

    def add_actor(self, actor: str) -> None:
        self.remove_actor(actor)
        self._hold(actor, [])

    def remove_actor(self, actor: str) -> None:
        held = self._held.pop(actor, [])
        self._ranks[len(held)].pop(actor, None)
        for lease in held:
            del self.open[lease]

    def _hold(self, actor: str, leases: list[Lease]) -> None:
        self._ranks[len(self._held.get(actor, ()))].pop(actor, None)
        self._held[actor] = leases
        self._ranks[len(leases)][actor] = None

    def give(self, now: float) -> tuple[str, Lease] | None:
        """To the least busy actor, if any has room."""
        actor = next((actor for rank in self._ranks[:-1] for actor in rank), None)
        if actor is None:
            return None
        lease = Lease(self._incarnation, self.given)
        self.given += 1
        self.open[lease] = now + LEASE_SECONDS
        self._hold(actor, [*self._held[actor], lease])
        return actor, lease

    def close(self, actor: str, lease: Lease) -> None:
        self._answered[actor] = lease
        self._drop(actor, lease)

    def _drop(self, actor: str, lease: Lease) -> None:
        if lease in (held := self._held.get(actor, [])):
            del self.open[lease]
            self._hold(actor, [other for other in held if other != lease])

    def lapse(self, now: float) -> None:
        for actor, answered in self._answered.items():  # time spent queued does not count
            for lease in self._held.get(actor, ()):
                if answered < lease:
                    self.open[lease] = now + LEASE_SECONDS
        self._answered = {}
        if now >= self._sweep_at:
            self._sweep_at = now + _SWEEP_SECONDS
            for actor, held in list(self._held.items()):
                for lease in held:
                    if self.open[lease] <= now:
                        self._drop(actor, lease)
