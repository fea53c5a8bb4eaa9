"""Keeps the wanted roles running and linked to each other, and replaces those that are lost."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future
from typing import NamedTuple

from headrace.core.errors import RunFailed
from headrace.core.messages import Checkpoint
from headrace.core.roles import ACTOR, EVALUATOR, KINDS, LEARNER, SHARD, kind_of
from headrace.core.status import EvaluatorStatus, LearnerStatus, RoleStatus, ShardStatus
from headrace.launch.plan import Plan
from headrace.launch.runtime.base import Runtime
from headrace.launch.supervise.health import WARM_STEPS, Failure, Health
from headrace.launch.supervise.rates import Reading, Seconds
from headrace.launch.supervise.replay_snapshots import ReplaySnapshots, Restored
from headrace.system.stopwatch import Clock

MAX_FAILURES = 4  # of one role in a row, with no progress between them; then the run ends


class Arrival(NamedTuple):
    name: str
    is_replacement: bool


class Membership:
    """The set of roles in a run.

    A role is launched (told to build), then built (it gives a status), then joined (it and the
    others can call each other). A lost role is ended, and the next poll launches its replacement
    under a new incarnation.
    """

    def __init__(
        self,
        plan: Plan,
        runtime: Runtime,
        replay: ReplaySnapshots,
        clock: Clock = time.monotonic,
        max_failures: int = MAX_FAILURES,
    ) -> None:
        self._plan = plan
        self._runtime = runtime
        self._replay = replay
        self._max_failures = max_failures
        self.peers = runtime.peers
        self.health = Health(
            self.peers,
            self._silence_limit,
            plan.settings.stuck_seconds,
            clock,
            plan.settings.in_process,
        )
        self.wanted = plan.placement.roles
        self._joined: dict[str, None] = {}  # an ordered set
        self._have_shards_loaded = False  # all at once, at the start
        self._loading: dict[str, Future[Restored]] = {}  # shards that are loading their rows
        self._launches: Counter[str] = Counter()
        self._failures: Counter[str] = Counter()
        self._ever_lost: set[str] = set()
        self._ended_seconds: dict[str, Seconds] = {kind: Counter() for kind in KINDS}

    def joined(self, kind: str = "") -> list[str]:
        return [name for name in self._joined if name.startswith(kind)]

    @property
    def absent(self) -> list[str]:
        """The wanted roles that have not joined."""
        return [name for name in self.wanted if name not in self._joined]

    @property
    def not_launched(self) -> list[str]:
        """The wanted roles that have not been launched."""
        return [name for name in self.wanted if self.peers.get(name) is None]

    def _status[S: RoleStatus](self, name: str, status_type: type[S]) -> S | None:
        """None unless the role has joined."""
        if name not in self._joined:
            return None
        status = self.health.statuses[name]
        assert isinstance(status, status_type)
        return status

    @property
    def learner(self) -> LearnerStatus | None:
        return self._status(LEARNER, LearnerStatus)

    @property
    def evaluator(self) -> EvaluatorStatus | None:
        return self._status(EVALUATOR, EvaluatorStatus)

    def work_done(self, name: str) -> int:
        status = self._status(name, RoleStatus)
        return status.pace.work_count if status else 0

    @property
    def is_at_full_speed(self) -> bool:
        """Whether every role that has a process is at work, and past its first compile."""
        launched = [name for name in self.peers.names() if name != EVALUATOR]
        return all(self.work_done(name) >= WARM_STEPS for name in launched)

    @property
    def replay_rows(self) -> int:
        shards = [self._status(name, ShardStatus) for name in self.joined(SHARD)]
        return sum(shard.rows for shard in shards if shard)

    def reading(self, wall_seconds: float) -> Reading | None:
        """The roles' running totals. None while there is no learner."""
        if self.learner is None:
            return None
        seconds = {kind: ended.copy() for kind, ended in self._ended_seconds.items()}
        for name, status in self.health.statuses.items():
            seconds[kind_of(name)].update(status.seconds)
        actors = len(self.joined(ACTOR))
        return Reading(wall_seconds, self.learner, seconds, self.replay_rows, actors)

    def reset_failures(self, name: str) -> None:
        """Forget a role's earlier failures, since it has made progress."""
        self._failures.pop(name, None)

    def set_wanted(self, names: list[str]) -> None:
        """Keep these roles running from now on, and end the others."""
        self.wanted = names
        for name in set(self.peers.names()) - set(names):
            self._remove(name)

    def poll(self, learner_state: Checkpoint | None) -> Iterator[Failure | Arrival]:
        """Launch, check and join the roles. A new learner starts from `learner_state`."""
        misplaced = self._runtime.actor_to_move()
        if misplaced is not None and misplaced in self._joined:
            self._remove(misplaced)
        self._launch(learner_state)
        for failure in self.health.poll():
            yield self._lose(failure)
        for name in list(self._failures):
            if kind_of(name) in (ACTOR, SHARD) and self.work_done(name):
                self.reset_failures(name)
        self._load_shards()
        yield from self._join_loaded_shards()
        yield from self._join_other_roles()

    def _launch(self, learner_state: Checkpoint | None) -> None:
        kinds_without_room = set()
        for name in self.not_launched:
            if kind_of(name) in kinds_without_room:
                continue
            incarnation = self._plan.first_incarnation + self._launches[name]
            initial_state = learner_state if name == LEARNER else None
            if self._runtime.launch(name, incarnation, initial_state):
                self._launches[name] += 1
                self.health.add(name)
            else:
                kinds_without_room.add(kind_of(name))

    def _silence_limit(self, name: str) -> float:
        """Work that holds the GIL for long looks like silence, so a failure doubles the limit."""
        return self._plan.settings.silent_seconds * 2 ** self._failures[name]

    def _lose(self, failure: Failure) -> Failure:
        name, cause = failure
        self._failures[name] += 1
        if self._failures[name] >= self._max_failures:
            raise RunFailed(
                f"{name} was lost {self._max_failures} times with no progress in between: {cause}"
            )
        if kind_of(name) == SHARD and (shard := self._status(name, ShardStatus)):
            seen_by_learner = self.learner.shard_stats.get(name) if self.learner else None
            known = [stats for stats in (shard.stats, seen_by_learner) if stats]
            self._replay.remove_shard(name, max(known, default=None))
        self._remove(name, was_lost=True)
        self._ever_lost.add(name)
        return failure

    def _remove(self, name: str, was_lost: bool = False) -> None:
        if last_status := self.health.remove(name):
            self._ended_seconds[kind_of(name)].update(last_status.seconds)
        self._loading.pop(name, None)
        self._runtime.end(name, was_lost)
        if name in self._joined:
            del self._joined[name]
            self._unlink(name)

    def _unlink(self, name: str) -> None:
        kind = kind_of(name)
        if kind == ACTOR and LEARNER in self._joined:
            self._runtime.unlink(LEARNER, name)
            self.peers.learner.remove_actor(name)
        if kind == SHARD and LEARNER in self._joined:
            self._runtime.unlink(LEARNER, name)
            self.peers.learner.remove_shard(name)
        if kind in (LEARNER, SHARD):
            for actor in self.joined(ACTOR):
                self._runtime.unlink(actor, name)

    def _load_shards(self) -> None:
        """Give new shards their saved rows. At the start, one pass over the files serves all."""
        absent = [name for name in self.absent if kind_of(name) == SHARD]
        built = [name for name in absent if name in self.health.statuses]
        empty = [name for name in built if name not in self._loading]
        if empty and (self._have_shards_loaded or empty == absent):
            self._loading |= dict.fromkeys(empty, self._replay.restore(empty))

    def _join_loaded_shards(self) -> Iterator[Failure | Arrival]:
        for name, loading in list(self._loading.items()):
            if not loading.done():
                continue
            del self._loading[name]
            restored = loading.result()
            if name in restored:
                self._replay.add_shard(name, restored[name])
                yield self._join(name)
            else:
                yield self._lose(Failure(name, "it died while loading its saved rows"))

    def _join_other_roles(self) -> Iterator[Arrival]:
        absent = self.absent
        if all(kind_of(name) != SHARD for name in absent):
            self._have_shards_loaded = True
        if not self._have_shards_loaded:
            return
        for name in absent:
            if kind_of(name) != SHARD and name in self.health.statuses:
                yield self._join(name)

    def _join(self, name: str) -> Arrival:
        """Link a role to the others. The learner hears of a shard before any actor sends to it."""
        self._joined[name] = None
        kind = kind_of(name)
        if kind == LEARNER:
            for shard in self.joined(SHARD):
                self._give_learner_shard(shard)
            for actor in self.joined(ACTOR):
                self._give_learner_actor(actor)
        elif kind == SHARD:
            self._give_learner_shard(name)
            for actor in self.joined(ACTOR):
                self._runtime.link(actor, name)
        elif kind == ACTOR:
            for shard in self.joined(SHARD):
                self._runtime.link(name, shard)
            self._give_learner_actor(name)
        return Arrival(name, is_replacement=name in self._ever_lost)

    def _give_learner_shard(self, name: str) -> None:
        status = self._status(name, ShardStatus)
        if LEARNER in self._joined and status:
            self._runtime.link(LEARNER, name)
            self.peers.learner.add_shard(name, self._replay.newest_stats(name, status))

    def _give_learner_actor(self, name: str) -> None:
        if LEARNER in self._joined:
            self._runtime.link(name, LEARNER)
            self._runtime.link(LEARNER, name)
            self.peers.learner.add_actor(name)
