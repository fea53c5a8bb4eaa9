"""The roles that one process can call, by name."""

from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from headrace.core.clients import (
    ActorClient,
    Client,
    EvaluatorClient,
    LearnerClient,
    Peer,
    ShardClient,
)
from headrace.core.roles import EVALUATOR, LEARNER


class Peers:
    """A table of roles. A call to one that is not in it fails with `ConnectionError`.

    One thread links and unlinks, on the supervisor's orders. Any thread may read.
    """

    def __init__(self, table: Mapping[str, Peer] | None = None) -> None:
        self._table = dict(table or {})

    def link(self, name: str, peer: Peer) -> None:
        """Send calls for `name` to this peer from now on."""
        self._table[name] = peer

    def unlink(self, name: str) -> None:
        self._table.pop(name, None)

    def names(self, kind: str = "") -> list[str]:
        """The linked roles, or only those of one kind."""
        return [name for name in list(self._table) if name.startswith(kind)]

    def get(self, name: str) -> Peer | None:
        return self._table.get(name)

    def incarnation(self, name: str) -> int | None:
        """The incarnation that calls for `name` now reach, or None if it is not linked."""
        peer = self.get(name)
        return None if peer is None else peer.incarnation

    def _peer(self, name: str) -> Peer:
        return self.get(name) or _MissingPeer(name)

    def role(self, name: str) -> Client:
        """A client for a role of any kind."""
        return Client(self._peer(name))

    @property
    def learner(self) -> LearnerClient:
        return LearnerClient(self._peer(LEARNER))

    @property
    def evaluator(self) -> EvaluatorClient:
        return EvaluatorClient(self._peer(EVALUATOR))

    def actor(self, name: str) -> ActorClient:
        return ActorClient(self._peer(name))

    def shard(self, name: str) -> ShardClient:
        return ShardClient(self._peer(name))

    def share(self, value: Any, size: int, readers: int) -> Any:
        """Prepare `value`, of `size` bytes, to be sent to `readers` roles. Pass the result."""
        return value


class LocalPeer:
    """A role in this process. Its futures are done on return, and its errors are raised at once."""

    def __init__(self, role: object, incarnation: int = 0) -> None:
        self._role = role
        self.incarnation = incarnation

    def send(self, method: str, *args: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(getattr(self._role, method)(*args))
        return future


class _MissingPeer:
    """Stands in for a role that is not linked, and fails every call."""

    incarnation = -1

    def __init__(self, name: str) -> None:
        self._name = name

    def send(self, method: str, *args: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_exception(ConnectionError(f"{self._name} is gone"))
        return future
