"""Typed calls to a role, wherever it runs. A call returns a future at once, and is not retried."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Concatenate, Protocol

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


class Peer(Protocol):
    """The transport to one role. Only a `Client` calls `send`."""

    incarnation: int  # tells a role from its replacements

    def send(self, method: str, *args: Any) -> Future[Any]: ...


class Client:
    """Calls the methods that every role has. Each subclass adds those of one kind of role."""

    def __init__(self, peer: Peer) -> None:
        self.peer = peer

    def status(self) -> Future[RoleStatus | None]:
        """Ask for the role's status, which is None while the role is still being built."""
        return self.peer.send(Role.status.__name__)


def _remote[**P, T](
    method: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[Client, P], Future[T]]:
    """Make a client's method that takes the arguments of the role's, and returns a future."""

    def call(client: Client, /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return client.peer.send(method.__name__, *args, **kwargs)

    return call


class LearnerClient(Client):
    """Calls a `LearnerRole`."""

    add_actor = _remote(LearnerRole.add_actor)
    remove_actor = _remote(LearnerRole.remove_actor)
    add_shard = _remote(LearnerRole.add_shard)
    remove_shard = _remote(LearnerRole.remove_shard)
    report = _remote(LearnerRole.report)
    finish = _remote(LearnerRole.finish)
    snapshot = _remote(LearnerRole.snapshot)


class ActorClient(Client):
    """Calls an `ActorRole`."""

    grant = _remote(ActorRole.grant)
    first_bad_step = _remote(ActorRole.first_bad_step)


class EvaluatorClient(Client):
    """Calls an `EvaluatorRole`."""

    submit = _remote(EvaluatorRole.submit)


class ShardClient(Client):
    """Calls a shard. The run's `DataMode` decides which of these methods the shard has."""

    insert = _remote(ShardRole.insert)
    take = _remote(QueueShardRole.take)
    sample = _remote(RingShardRole.sample)
    snapshot = _remote(RingShardRole.snapshot)
    restore = _remote(RingShardRole.restore)
    set_priorities = _remote(PrioritisedShardRole.set_priorities)


def succeeded(future: Future[Any]) -> bool:
    """Whether the call has returned without an error. It never waits."""
    return future.done() and future.exception() is None
