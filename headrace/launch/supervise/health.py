"""Polls the roles for their statuses, and tells which are dead or hung."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import NamedTuple

from headrace.core.errors import Crashed
from headrace.core.peers import Peers
from headrace.core.roles import ACTOR, kind_of
from headrace.core.status import Pace, RoleStatus
from headrace.launch.deadlines import COMPILE_SECONDS
from headrace.system.stopwatch import Clock, WakingClock

WARM_STEPS = 2  # pieces of work after which a role has compiled, and its usual step is known

_IMPORT_SECONDS = 120.0  # imports keep a new process from answering
_ACTOR_POLL_SECONDS = 1.0  # there may be many actors
_LONGEST_TICK_SECONDS = 2.0  # a longer gap means that the driver itself was stopped
_HUNG_FACTOR = 10  # times a role's longest step so far


class Failure(NamedTuple):
    name: str
    cause: str


@dataclass
class _Probe:
    """The status request that is open with one role."""

    launched_at: float
    reply: Future[RoleStatus | None] | None = None
    asked_at: float = -math.inf
    is_stale: bool = False


class Health:
    """Holds the latest status of each role.

    `silence_limit` gives the seconds for which a role may leave a request unanswered. Building a
    role, and its first work, may each take half of `stuck_seconds`, so that a replacement gets a
    turn before the run is given up. With `in_process` a status costs nothing, so actors too are
    asked at every poll.
    """

    def __init__(
        self,
        peers: Peers,
        silence_limit: Callable[[str], float],
        stuck_seconds: float,
        clock: Clock = time.monotonic,
        in_process: bool = False,
    ) -> None:
        self._actor_poll_seconds = 0.0 if in_process else _ACTOR_POLL_SECONDS
        self._peers = peers
        self._silence_limit = silence_limit
        self._first_work_seconds = max(stuck_seconds, COMPILE_SECONDS) / 2
        self._clock = WakingClock(_LONGEST_TICK_SECONDS, clock)
        self._probes: dict[str, _Probe] = {}
        self.statuses: dict[str, RoleStatus] = {}  # of the roles that are built
        self.now = 0.0  # at the last poll, without the time for which the driver was stopped

    def add(self, name: str) -> None:
        self._probes[name] = _Probe(self.now)

    def remove(self, name: str) -> RoleStatus | None:
        """Stop polling a role, and return its last status."""
        del self._probes[name]
        return self.statuses.pop(name, None)

    def refresh(self) -> None:
        """Drop the open requests and ask again. `is_fresh` says when all roles have replied."""
        for name in self.statuses:
            self._probes[name] = _Probe(self.now, is_stale=True)

    @property
    def is_fresh(self) -> bool:
        return not any(probe.is_stale for probe in self._probes.values())

    def poll(self) -> Iterator[Failure]:
        """The roles that are lost. Raises `RunFailed` if a role says that the run cannot go on."""
        self.now = self._clock.now()
        for name, probe in list(self._probes.items()):
            cause = self._read_reply(name, probe)
            if cause is None and self._is_due(name, probe):
                probe.reply = self._peers.role(name).status()
                probe.asked_at = self.now
                cause = self._read_reply(name, probe)
            if cause is not None:
                yield Failure(name, cause)

    def _is_due(self, name: str, probe: _Probe) -> bool:
        if probe.reply is not None:
            return False
        if kind_of(name) == ACTOR and name in self.statuses:
            return self.now >= probe.asked_at + self._actor_poll_seconds
        return True

    def _read_reply(self, name: str, probe: _Probe) -> str | None:
        """Store the role's status if it has come. Returns the cause if the role is lost."""
        reply = probe.reply
        if reply is None:
            return None
        if not reply.done():
            return self._silence(name, probe)
        probe.reply = None
        probe.is_stale = False
        try:
            status = reply.result()
        except (Crashed, ConnectionError) as error:
            return str(error)
        if status is None:
            return self._slow_build(probe)
        self.statuses[name] = status
        return self._hang(name, status.pace)

    def _silence(self, name: str, probe: _Probe) -> str | None:
        limit = self._silence_limit(name)
        if name not in self.statuses:
            limit = max(limit, _IMPORT_SECONDS)
        if self.now > probe.asked_at + limit:
            return f"it has not answered for {limit:g} s (silent_seconds)"
        return None

    def _slow_build(self, probe: _Probe) -> str | None:
        if self.now > probe.launched_at + self._first_work_seconds:
            return f"it is not built after {self._first_work_seconds:g} s (stuck_seconds)"
        return None

    def _hang(self, name: str, pace: Pace) -> str | None:
        """A process may answer while its work stands still, as in an env that never returns."""
        seconds = pace.step_seconds
        longest = pace.longest_step_seconds
        if pace.work_count < WARM_STEPS:
            if seconds > self._first_work_seconds:
                return f"its first work has taken {seconds:.0f} s (stuck_seconds)"
        elif seconds > max(2 * self._silence_limit(name), _HUNG_FACTOR * longest):
            return (
                f"it has hung for {seconds:.0f} s, in work that took at most {longest:.2g} s before"
            )
        return None
