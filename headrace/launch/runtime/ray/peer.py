"""Calls to a role in another process. Ray's errors go no further than this module."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

import ray
from ray.actor import ActorHandle
from ray.exceptions import RayTaskError

from headrace.core.errors import Crashed, RunFailed
from headrace.core.peers import Peers
from headrace.core.roles import ActorRole, LearnerRole
from headrace.launch.runtime.ray import internals

_INLINE_BYTES = 100_000  # Ray copies a larger argument into its store for each call
_MOST_COPIED_BYTES = 400_000  # to all readers together
# Each chunk makes these calls, and nobody reads their replies. The role's status reports an error.
_ONE_WAY = frozenset({ActorRole.grant.__name__, LearnerRole.report.__name__})


class RayPeer:
    """The transport to one `RayWorker`. Any thread may send.

    A call's future fails with `RunFailed` or `Crashed` if the role raised, and with
    `ConnectionError` if its process or node is gone. Ray's thread completes the futures, and calls
    `on_reply` after each.
    """

    def __init__(
        self, handle: ActorHandle, incarnation: int, on_reply: Callable[[], object] | None = None
    ) -> None:
        self.incarnation = incarnation
        self._handle = handle  # Ray may drop an actor to which no handle is left
        self._call: Any = handle.call
        self._on_reply = on_reply

    def send(self, method: str, *args: Any) -> Future[Any]:
        reply: Future[Any] = Future()
        if method in _ONE_WAY:
            self._call.remote(method, *args)
            reply.set_result(None)
            return reply
        rays_reply = self._call.remote(method, *args).future()
        rays_reply.add_done_callback(partial(self._complete, reply))
        return reply

    def _complete(self, reply: Future[Any], rays_reply: Future[Any]) -> None:
        error = rays_reply.exception()
        if error is None:
            reply.set_result(rays_reply.result())
        else:
            reply.set_exception(_translate(error))
        if self._on_reply:
            self._on_reply()


class RayPeers(Peers):
    """A table of roles on Ray, which can put a large argument in the object store."""

    def share(self, value: Any, size: int, readers: int) -> Any:
        """Store the value once, so that each node fetches it once for all its actors."""
        is_small = size <= _INLINE_BYTES and size * readers <= _MOST_COPIED_BYTES
        return value if is_small else ray.put(value)


def _translate(error: BaseException) -> Exception:
    if isinstance(error, RayTaskError):  # Ray wraps what a role raises
        if isinstance(error.cause, RunFailed | Crashed):
            return error.cause
        return Crashed(repr(error.cause))  # the role's next status has the traceback
    if internals.is_lost_node(error):
        return ConnectionError("its node was lost")
    return ConnectionError("its process died")
