"""Typed calls to a role, wherever it runs. A call returns a future at once and is never retried."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from headrace.core.roles import (
    ActorRole,
    EvaluatorRole,
    LearnerRole,
    PrioritisedShardRole,
    QueueShardRole,
    RingShardRole,
    Role,
    ShardRole,
)
from headrace.core.status import RoleStatus

P = ParamSpec("P")
T = TypeVar("T")


class Peer(Protocol):
    """The transport to one role. Only a `Client` calls `send`."""

    incarnation: int  # tells a role from its replacements

    def send(self, method: str, *args: Any) -> Future[Any]: ...


class Client:
    def __init__(self, peer: Peer) -> None:
        self.peer = peer

    def status(self) -> Future[RoleStatus | None]:
        """None while the role is still being built."""
        return self.peer.send(Role.status.__name__)


def _remote(
    method: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[Client, P], Future[T]]:
    """A client's method that has the signature of the role's."""

    def call(client: Client, /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return client.peer.send(method.__name__, *args, **kwargs)

    return call


class LearnerClient(Client):
    add_actor = _remote(LearnerRole.add_actor)
    remove_actor = _remote(LearnerRole.remove_actor)
    add_shard = _remote(LearnerRole.add_shard)
    remove_shard = _remote(LearnerRole.remove_shard)
    report = _remote(LearnerRole.report)
    finish = _remote(LearnerRole.finish)
    snapshot = _remote(LearnerRole.snapshot)


class ActorClient(Client):
    set_weights = _remote(ActorRole.set_weights)
    grant = _remote(ActorRole.grant)
    first_bad_step = _remote(ActorRole.first_bad_step)


class EvaluatorClient(Client):
    submit = _remote(EvaluatorRole.submit)


class ShardClient(Client):
    insert = _remote(ShardRole.insert)
    take = _remote(QueueShardRole.take)
    sample = _remote(RingShardRole.sample)
    snapshot = _remote(RingShardRole.snapshot)
    restore = _remote(RingShardRole.restore)
    set_priorities = _remote(PrioritisedShardRole.set_priorities)


def succeeded(future: Future[Any]) -> bool:
    return future.done() and future.exception() is None
