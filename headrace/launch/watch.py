"""The driver's view of the roles: their latest statuses, and whether they still answer."""

import time
from concurrent.futures import Future
from typing import Any

from headrace.core.errors import RunFailed
from headrace.core.roles import EVALUATOR, LEARNER, Peers

_SILENT_SECONDS = 120.0
_SLOW_POLL_SECONDS = 1.0  # for actors and shards, of which there may be many


def answer(name: str, future: Future[Any], timeout: float = _SILENT_SECONDS) -> Any:
    """The result of a call to a role, with Ray's wrapping taken off any error."""
    try:
        return future.result(timeout)
    except TimeoutError:
        raise RunFailed(f"{name} has not answered for {_SILENT_SECONDS:.0f} s") from None
    except Exception as error:
        if isinstance(cause := getattr(error, "cause", None), RunFailed):
            raise cause from None
        raise RunFailed(f"{name} was lost: {error}") from None


class Watch:
    def __init__(self, peers: Peers) -> None:
        self._peers = peers
        self._asked: dict[str, Future[Any]] = {}
        self._asked_at: dict[str, float] = {}
        self.statuses: dict[str, dict[str, Any]] = {}  # of the roles that are built

    @property
    def starting(self) -> list[str]:
        return [name for name in self._peers.names() if name not in self.statuses]

    def poll(self) -> None:
        now = time.monotonic()
        for name in self._peers.names():
            self._collect(name, now)
            often = name in (LEARNER, EVALUATOR) or name not in self.statuses
            if name not in self._asked and (
                often or now > self._asked_at[name] + _SLOW_POLL_SECONDS
            ):
                self._asked[name], self._asked_at[name] = self._peers.call(name, "status"), now
                self._collect(name, now)

    def refresh(self) -> None:
        """Wait for every role's status as of now."""
        self._asked = {name: self._peers.call(name, "status") for name in self._peers.names()}
        for name, future in self._asked.items():
            answer(name, future)
        self.poll()

    def _collect(self, name: str, now: float) -> None:
        future = self._asked.get(name)
        if future and (future.done() or now > self._asked_at[name] + _SILENT_SECONDS):
            status = answer(name, self._asked.pop(name), timeout=0)
            if status is not None:
                self.statuses[name] = status
