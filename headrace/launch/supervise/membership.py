"""Keeps the wanted roles running and joined to each other, and replaces those that are lost."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Protocol

from headrace.core.errors import RunFailed
from headrace.core.messages import Checkpoint, ShardStats
from headrace.core.roles import ACTOR, EVALUATOR, KINDS, LEARNER, SHARD, kind_of
from headrace.launch.plan import Plan
from headrace.launch.runtime.base import Runtime
from headrace.launch.supervise.health import Health, Status
from headrace.launch.supervise.rates import Reading
from headrace.launch.supervise.replay_snapshots import ReplayKeeper

STRIKES = 4  # losses of one role in a row, with no progress between them, that end the run


class News(Protocol):
    def lost(self, name: str, cause: str) -> None: ...

    def joined(self, name: str, is_replacement: bool) -> None: ...


class Membership:
    """A role is launched, then built, then joined: only then do the others know of it.

    `initial_state` gives the checkpoint that a new learner goes on from.
    """

    def __init__(
        self,
        plan: Plan,
        runtime: Runtime,
        replay: ReplayKeeper,
        initial_state: Callable[[], Checkpoint | None],
        news: News,
    ) -> None:
        self._plan, self._runtime, self._replay = plan, runtime, replay
        self._beginning, self._news = initial_state, news
        self.peers, self.watch = (
            runtime.peers,
            Health(runtime.peers, self._patience, plan.settings.stuck_seconds),
        )
        self.wanted = plan.placement.roles
        self._joined: dict[str, None] = {}
        self._has_opened = False
        self._loading: dict[str, Future[dict[str, ShardStats | None]]] = {}
        self._starts: Counter[str] = Counter()
        self._strikes: Counter[str] = Counter()
        self._replaced: set[str] = set()
        self._gone_seconds: dict[str, Counter[str]] = {kind: Counter() for kind in KINDS}

    def status(self, name: str) -> Status | None:
        """None unless it has joined."""
        return self.watch.statuses[name] if name in self._joined else None

    def joined(self, kind: str = "") -> list[str]:
        return [name for name in self._joined if name.startswith(kind)]

    @property
    def absent(self) -> list[str]:
        return [name for name in self.wanted if name not in self._joined]

    @property
    def unplaced(self) -> list[str]:
        return [name for name in self.wanted if self.peers.get(name) is None]

    @property
    def is_at_full_speed(self) -> bool:
        """Every role that has a place is at work, and past its first compile."""
        launched = (name for name in self.peers.names() if name != EVALUATOR)
        return all(self._done(name) >= 2 for name in launched)

    def _done(self, name: str) -> int:
        status = self.status(name)
        return status.pace.done if status else 0

    def credit(self, name: str) -> None:
        """It has made progress, so its earlier losses are forgiven."""
        self._strikes.pop(name, None)

    def want(self, names: list[str]) -> None:
        self.wanted = names
        for name in set(self.peers.names()) - set(names):
            self._remove(name)

    def poll(self) -> None:
        if (misplaced := self._runtime.misplaced()) in self._joined:
            self._remove(str(misplaced))
        self._launch()
        for name, cause in self.watch.poll():
            self._lose(name, cause)
        for name in list(self._strikes):
            if kind_of(name) in (ACTOR, SHARD) and self._done(name):
                self.credit(name)
        self._join_shards()
        self._join_the_rest()

    def _launch(self) -> None:
        without_room = set()
        for name in self.unplaced:
            start = self._plan.first_incarnation + self._starts[name]
            initial_state = self._beginning() if name == LEARNER else None
            if kind_of(name) in without_room or not self._runtime.launch(
                name, start, initial_state
            ):
                without_room.add(kind_of(name))
                continue
            self._starts[name] += 1
            self.watch.add(name)

    def _patience(self, name: str) -> float:
        """Work that holds Python's lock for long looks like silence, so each try gets longer."""
        return self._plan.settings.silent_seconds * 2 ** self._strikes[name]

    def _lose(self, name: str, cause: str) -> None:
        self._strikes[name] += 1
        if self._strikes[name] >= STRIKES:
            raise RunFailed(f"{name} was lost {STRIKES} times with no progress in between: {cause}")
        if kind_of(name) == SHARD and (status := self.status(name)):
            shard_stats = [
                status.stats,
                getattr(self.status(LEARNER), "shard_stats", {}).get(name),
            ]
            self._replay.forget(name, max(filter(None, shard_stats), default=None))
        self._remove(name, was_lost=True)
        self._replaced.add(name)
        self._news.lost(name, cause)

    def _remove(self, name: str, was_lost: bool = False) -> None:
        kind, had_joined = kind_of(name), name in self._joined
        self._joined.pop(name, None)
        self._gone_seconds[kind].update(getattr(self.watch.remove(name), "seconds", {}))
        self._loading.pop(name, None)
        self._runtime.end(name, was_lost)
        if had_joined and kind in (ACTOR, SHARD) and LEARNER in self._joined:
            self._runtime.unlink(LEARNER, name)
            learner = self.peers.learner
            (learner.remove_actor if kind == ACTOR else learner.remove_shard)(name)
        if had_joined and kind in (LEARNER, SHARD):
            for actor in self.joined(ACTOR):
                self._runtime.unlink(actor, name)

    def _join_shards(self) -> None:
        absent = [name for name in self.absent if kind_of(name) == SHARD]
        built = [name for name in absent if name in self.watch.statuses.keys() - self._loading]
        if built and (self._has_opened or built == absent):  # at first, one reading serves all
            self._loading |= dict.fromkeys(built, self._replay.restore(built))
        for name in [name for name, loading in self._loading.items() if loading.done()]:
            shard_stats = self._loading.pop(name).result()
            if name not in shard_stats:
                self._lose(name, "it died while it took its snapshot back")
                continue
            self._replay.keep(name, shard_stats[name])
            self._join(name)

    def _join_the_rest(self) -> None:
        absent = self.absent
        self._has_opened |= not any(kind_of(name) == SHARD for name in absent)
        for name in absent:
            if self._has_opened and kind_of(name) != SHARD and name in self.watch.statuses:
                self._join(name)

    def _join(self, name: str) -> None:
        """The learner hears of a shard before any actor can send to it."""
        kind = kind_of(name)
        self._joined[name] = None
        shards, actors = ([name] if kind == k else self.joined(k) for k in (SHARD, ACTOR))
        has_learner = LEARNER in self._joined
        for shard in shards if has_learner and kind in (LEARNER, SHARD) else ():
            self._runtime.link(LEARNER, shard)
            self.peers.learner.add_shard(shard, self._replay.newest(shard, self.status(shard)))
        for actor in actors if kind in (ACTOR, SHARD) else ():
            for shard in shards:
                self._runtime.link(actor, shard)
        for actor in actors if has_learner and kind in (LEARNER, ACTOR) else ():
            self._runtime.link(actor, LEARNER)
            self._runtime.link(LEARNER, actor)
            self.peers.learner.add_actor(actor)
        self._news.joined(name, name in self._replaced)

    def reading(self, wall_seconds: float) -> Reading | None:
        """None while there is no learner."""
        if (learner := self.status(LEARNER)) is None:
            return None
        seconds: dict[str, Any] = {kind: gone.copy() for kind, gone in self._gone_seconds.items()}
        for name, status in self.watch.statuses.items():
            seconds[kind_of(name)].update(status.seconds)
        return Reading(
            wall_seconds,
            vars(learner) | vars(learner.totals),
            seconds,
            self.replay_rows,
            len(self.joined(ACTOR)),
        )

    @property
    def replay_rows(self) -> int:
        return sum(self.watch.statuses[name].rows for name in self.joined(SHARD))
