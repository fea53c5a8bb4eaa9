"""The driver's view of the roles: their latest statuses, and which are dead or hung."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from headrace.core.errors import Crashed, RunFailed
from headrace.core.peers import Peers
from headrace.core.roles import ACTOR, kind_of
from headrace.launch.deadlines import COMPILE_SECONDS
from headrace.system.stopwatch import WakingClock

Status = Any

_STARTING_SECONDS = 120.0  # imports keep a new process from answering
_ACTOR_POLL_SECONDS = 1.0  # there may be many
_LONGEST_TICK_SECONDS = 2.0
_HUNG_STEPS = 10  # times its longest so far


@dataclass
class _Watched:
    launched_at: float
    asked: Future[Any] | None = None
    asked_at: float = float("-inf")
    is_stale: bool = False


class Health:
    """`patience` gives the seconds that a role may be silent.

    It has half of `stuck_seconds` to be built, and for work whose length is not yet known, so that
    its replacement gets a turn before the run is given up.
    """

    def __init__(
        self, peers: Peers, patience: Callable[[str], float], stuck_seconds: float
    ) -> None:
        self._peers, self._patience = peers, patience
        self._first_work_seconds = max(stuck_seconds, COMPILE_SECONDS) / 2
        self._watched: dict[str, _Watched] = {}
        self.statuses: dict[str, Status] = {}  # of the roles that are built
        self.now, self._clock = 0.0, WakingClock(_LONGEST_TICK_SECONDS)

    def add(self, name: str) -> None:
        self._watched[name] = _Watched(self.now)

    def remove(self, name: str) -> Status | None:
        del self._watched[name]
        return self.statuses.pop(name, None)

    def refresh(self) -> None:
        """Ask every role anew. See `is_fresh`."""
        for name in self.statuses:
            self._watched[name] = _Watched(self.now, is_stale=True)

    @property
    def is_fresh(self) -> bool:
        return not any(watched.is_stale for watched in self._watched.values())

    def poll(self) -> Iterator[tuple[str, str]]:
        """The roles that are lost, with the causes. Raises what a role says is the run's end."""
        self.now = self._clock.now()
        for name, watched in list(self._watched.items()):
            cause = self._collect(name, watched)
            pause = _ACTOR_POLL_SECONDS if kind_of(name) == ACTOR and name in self.statuses else 0
            if not (cause or watched.asked) and self.now >= watched.asked_at + pause:
                watched.asked, watched.asked_at = self._peers.role(name).status(), self.now
                cause = self._collect(name, watched)
            if cause:
                yield name, cause

    def _collect(self, name: str, watched: _Watched) -> str | None:
        if (reply := watched.asked) is None:
            return None
        if not reply.done():
            limit = max(self._patience(name), 0 if name in self.statuses else _STARTING_SECONDS)
            is_silent = self.now > watched.asked_at + limit
            return f"it has not answered for {limit:g} s (silent_seconds)" if is_silent else None
        watched.asked, watched.is_stale = None, False
        if (error := reply.exception()) is not None:
            return _cause(error)
        if (status := reply.result()) is None:
            is_late = self.now > watched.launched_at + self._first_work_seconds
            return (
                f"it is not built after {self._first_work_seconds:g} s (stuck_seconds)"
                if is_late
                else None
            )
        self.statuses[name] = status
        return self._hang(name, status)

    def _hang(self, name: str, status: Status) -> str | None:
        """A process may answer while its work stands still, as in an env that never returns."""
        seconds, usual = status.pace.step_seconds, status.pace.longest_step_seconds
        if status.pace.done < 2:
            if seconds > self._first_work_seconds:
                return f"its first work has taken {seconds:.0f} s (stuck_seconds)"
        elif seconds > max(2 * self._patience(name), _HUNG_STEPS * usual):
            return (
                f"it has hung for {seconds:.0f} s, in work that took at most {usual:.2g} s before"
            )
        return None


def _cause(error: BaseException) -> str:
    cause = getattr(error, "cause", None) or error  # Ray wraps what a role raises
    if isinstance(cause, RunFailed):
        raise cause from None
    if isinstance(cause, Crashed):
        return str(cause)
    return "its node was lost" if "node has died" in str(error) else "its process died"
