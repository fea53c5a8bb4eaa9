"""The driver's view of the roles: their latest statuses, and which are dead or hung."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from headrace.core.errors import RunFailed
from headrace.core.roles import ACTOR, Peers, kind_of

Status = dict[str, Any]

_STARTING_SECONDS = 120.0  # imports keep a new process from answering
_ACTOR_POLL_SECONDS = 1.0  # there may be many
_LONGEST_TICK_SECONDS = 2.0
_HUNG_STEPS = 10  # times its longest so far


class Crashed(RuntimeError):
    """A role raised, and a new one might not."""


@dataclass
class _Watched:
    asked: Future[Any] | None = None
    asked_at: float = float("-inf")
    is_stale: bool = False


class Watch:
    """`patience` gives the seconds that a role may be silent."""

    def __init__(self, peers: Peers, patience: Callable[[str], float]) -> None:
        self._peers, self._patience = peers, patience
        self._watched: dict[str, _Watched] = {}
        self.statuses: dict[str, Status] = {}  # of the roles that are built
        self.now, self._ticked_at = 0.0, time.monotonic()

    def add(self, name: str) -> None:
        self._watched[name] = _Watched()

    def remove(self, name: str) -> Status | None:
        del self._watched[name]
        return self.statuses.pop(name, None)

    def refresh(self) -> None:
        """Ask every role anew. See `is_fresh`."""
        for name in self.statuses:
            self._watched[name] = _Watched(is_stale=True)

    @property
    def is_fresh(self) -> bool:
        return not any(watched.is_stale for watched in self._watched.values())

    def poll(self) -> Iterator[tuple[str, str]]:
        """The roles that are lost, with the causes. Raises what a role says is the run's end."""
        # Time in which the driver itself was stopped or asleep is nobody's silence.
        self.now += min(time.monotonic() - self._ticked_at, _LONGEST_TICK_SECONDS)
        self._ticked_at = time.monotonic()
        for name, watched in list(self._watched.items()):
            cause = self._collect(name, watched)
            pause = _ACTOR_POLL_SECONDS if kind_of(name) == ACTOR and name in self.statuses else 0
            if not (cause or watched.asked) and self.now >= watched.asked_at + pause:
                watched.asked, watched.asked_at = self._peers.call(name, "status"), self.now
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
            return None
        self.statuses[name] = status
        return _hang(status, self._patience(name))


def _cause(error: BaseException) -> str:
    cause = getattr(error, "cause", None) or error  # Ray wraps what a role raises
    if isinstance(cause, RunFailed):
        raise cause from None
    if isinstance(cause, Crashed):
        return str(cause)
    return "its node was lost" if "node has died" in str(error) else "its process died"


def _hang(status: Status, patience: float) -> str | None:
    """A process may answer while its work stands still, as in an env that never returns."""
    if status.get("done", 0) < 2 or status.get("activity") == "starting":
        return None
    seconds, usual = status.get("this_step", 0), status.get("longest_step", 0)
    if seconds > max(2 * patience, _HUNG_STEPS * usual):
        return f"it has hung for {seconds:.0f} s, in work that took at most {usual:.2g} s before"
    return None
