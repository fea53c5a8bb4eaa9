"""An actor's end of replay: chunks on their way to the shards."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.core.clients import Peer, ShardClient, succeeded
from headrace.core.messages import ChunkReport
from headrace.core.peers import Peers
from headrace.core.roles import SHARD

MAX_IN_FLIGHT = 2
_ATTEMPTS = 2


@dataclass
class _Parcel:
    chunk_report: ChunkReport
    rows: NDArray[np.float32]
    shard: Peer | None = None
    reply: Future[Any] | None = None
    deadline: float = 0.0
    attempts: int = 0


class Writer:
    """A chunk is retried only to its first shard, which knows its id; after that it is lost.

    That shard's replacement does not count as the same: its snapshot may hold the chunk already.
    """

    def __init__(
        self, peers: Peers, patience: float = 30.0, on_reply: Callable[[], None] = lambda: None
    ) -> None:
        self._peers, self._patience, self._on_reply = peers, patience, on_reply
        self._in_flight: list[_Parcel] = []

    @property
    def full(self) -> bool:
        return len(self._in_flight) >= MAX_IN_FLIGHT

    def send(self, chunk_report: ChunkReport, rows: NDArray[np.float32]) -> None:
        self._in_flight.append(_Parcel(chunk_report, rows))
        self._address(self._in_flight[-1])

    def _address(self, parcel: _Parcel) -> None:
        """The lease is the chunk's id, and deals the chunks round the shards that there are."""
        if shards := sorted(self._peers.names(SHARD)):
            name = shards[parcel.chunk_report.lease.number % len(shards)]
            if (shard := self._peers.get(name)) is not None:
                parcel.shard = shard
                parcel.chunk_report = parcel.chunk_report._replace(
                    shard=name, shard_incarnation=shard.incarnation
                )
                self._post(parcel, shard)

    def _post(self, parcel: _Parcel, shard: Peer) -> None:
        parcel.reply = ShardClient(shard).insert(parcel.chunk_report.lease, parcel.rows)
        parcel.deadline = time.monotonic() + self._patience
        parcel.attempts += 1
        parcel.reply.add_done_callback(lambda _: self._on_reply())

    def settled(self) -> Iterator[ChunkReport]:
        """The receipts of the chunks that have since been stored or given up."""
        for parcel in list(self._in_flight):
            if parcel.shard is None:
                self._address(parcel)
            if (chunk_report := self._outcome(parcel)) is not None:
                self._in_flight = [other for other in self._in_flight if other is not parcel]
                yield chunk_report

    def _outcome(self, parcel: _Parcel) -> ChunkReport | None:
        chunk_report, reply, count = parcel.chunk_report, parcel.reply, parcel.rows[..., 0].size
        if parcel.shard is None or reply is None:
            return None
        if succeeded(reply):
            return chunk_report._replace(rows=count, stats=reply.result())
        if self._peers.incarnation(chunk_report.shard) != chunk_report.shard_incarnation:
            return chunk_report._replace(lost_rows=count)
        # A failed call waits too, so that a dead shard loses no more than is already on its way.
        if time.monotonic() < parcel.deadline:
            return None
        if parcel.attempts >= _ATTEMPTS:
            return chunk_report._replace(lost_rows=count)
        self._post(parcel, parcel.shard)
        return None
