"""How the parts of a run look to each other, wherever they run."""

from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any, Protocol

LEARNER = "learner"
EVALUATOR = "evaluator"
ACTOR = "actor"  # these two are followed by a dash and a number
SHARD = "shard"


class Peer(Protocol):
    def call(self, method: str, *args: Any) -> Future[Any]:
        """Call a method of the role. Never waits, and never retries."""


class Peers:
    """The roles by name. The supervisor may replace the table at any time."""

    def __init__(self, table: Mapping[str, Peer] | None = None) -> None:
        self._table = dict(table or {})

    def replace(self, table: Mapping[str, Peer]) -> None:
        self._table = dict(table)

    def names(self, kind: str = "") -> list[str]:
        return [name for name in self._table if name.startswith(kind)]

    def call(self, name: str, method: str, *args: Any) -> Future[Any]:
        return self._table[name].call(method, *args)


class Role(Protocol):
    """One thread calls `step`. The other methods may be called from another, and return soon."""

    def step(self) -> bool:
        """Do a bounded piece of work. False if there was none to do."""

    def status(self) -> dict[str, Any]: ...

    def snapshot(self) -> dict[str, Any]:
        """Arrays and plain values, copied, from which `restore` goes on."""

    def restore(self, snapshot: dict[str, Any]) -> None: ...


class LocalPeer:
    """A role in this process. Its futures are done on return, and its errors are raised at once."""

    def __init__(self, role: Any) -> None:
        self._role = role

    def call(self, method: str, *args: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(getattr(self._role, method)(*args))
        return future
