"""How the parts of a run look to each other, wherever they run."""

from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any, Protocol

LEARNER = "learner"
EVALUATOR = "evaluator"
ACTOR = "actor"  # these two are followed by a dash and a number
SHARD = "shard"
KINDS = (ACTOR, SHARD, LEARNER, EVALUATOR)


def kind_of(name: str) -> str:
    return name.partition("-")[0]


def index_of(name: str) -> int:
    return int(name.partition("-")[2])


class Peer(Protocol):
    start: int  # tells a role from its replacements. A learner's is its epoch

    def call(self, method: str, *args: Any) -> Future[Any]:
        """Call a method of the role. Never waits, and never retries."""


class Peers:
    """The roles by name. The supervisor may add, replace or remove one at any time."""

    def __init__(self, table: Mapping[str, Peer] | None = None) -> None:
        self._table = dict(table or {})

    def link(self, name: str, peer: Peer) -> None:
        self._table[name] = peer

    def unlink(self, name: str) -> None:
        self._table.pop(name, None)

    def names(self, kind: str = "") -> list[str]:
        return [name for name in list(self._table) if name.startswith(kind)]

    def get(self, name: str) -> Peer | None:
        return self._table.get(name)

    def start(self, name: str) -> int | None:
        return None if (peer := self.get(name)) is None else peer.start

    def call(self, name: str, method: str, *args: Any) -> Future[Any]:
        if (peer := self.get(name)) is not None:
            return peer.call(method, *args)
        future: Future[Any] = Future()
        future.set_exception(ConnectionError(f"{name} is gone"))
        return future

    def share(self, value: Any, size: int) -> Any:
        """What to pass in many calls in place of `value`, which has `size` bytes."""
        return value


def succeeded(future: Future[Any]) -> bool:
    return future.done() and future.exception() is None


class Role(Protocol):
    """One thread calls `step`. The other methods may be called from another, and return soon."""

    done: int  # pieces of work since it was built, which show that it gets on

    def step(self) -> bool:
        """Do a bounded piece of work. False if there was none to do."""

    def status(self) -> dict[str, Any]: ...


class LocalPeer:
    """A role in this process. Its futures are done on return, and its errors are raised at once."""

    def __init__(self, role: Any, start: int = 0) -> None:
        self._role, self.start = role, start

    def call(self, method: str, *args: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(getattr(self._role, method)(*args))
        return future
