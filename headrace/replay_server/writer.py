"""An actor's end of replay: it sends chunks to the shards, and follows what becomes of them."""

import time
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from headrace.core.clients import Peer, ShardClient, succeeded
from headrace.core.messages import ChunkReport, ShardStats
from headrace.core.peers import Peers
from headrace.core.roles import SHARD
from headrace.system.stopwatch import Clock

MAX_IN_FLIGHT = 2
TIMEOUT_SECONDS = 30.0  # for each attempt
_ATTEMPTS = 2


@dataclass(eq=False)
class _PendingChunk:
    report: ChunkReport
    rows: NDArray[np.float32]
    shard: Peer | None = None  # None while there has been no shard to send it to
    reply: Future[ShardStats | None] | None = None
    deadline: float = 0.0
    attempts: int = 0


class Writer:
    """Sends chunks without waiting for replies. The actor's step thread owns it.

    A chunk is retried once, and only to its first shard, which recognises a repeat. After that it
    counts as lost. That shard's replacement never gets it, since saved replay may hold it already.
    """

    def __init__(self, peers: Peers, clock: Clock = time.monotonic) -> None:
        self._peers = peers
        self._clock = clock
        self._in_flight: list[_PendingChunk] = []

    @property
    def is_full(self) -> bool:
        return len(self._in_flight) >= MAX_IN_FLIGHT

    def send(self, report: ChunkReport, rows: NDArray[np.float32]) -> None:
        """Start a chunk on its way. `completed` later gives its report, filled in."""
        chunk = _PendingChunk(report, rows)
        self._in_flight.append(chunk)
        self._send_to_a_shard(chunk)

    def completed(self) -> Iterator[ChunkReport]:
        """The reports of the chunks that were stored or lost since the last call."""
        for chunk in list(self._in_flight):
            if chunk.shard is None:
                self._send_to_a_shard(chunk)
            report = self._poll(chunk)
            if report is not None:
                self._in_flight.remove(chunk)
                yield report

    def _send_to_a_shard(self, chunk: _PendingChunk) -> None:
        """Deal the chunks round the linked shards, by the numbers of their leases."""
        names = sorted(self._peers.names(SHARD))
        if not names:
            return
        name = names[chunk.report.lease.number % len(names)]
        shard = self._peers.get(name)
        if shard is None:  # the call thread has just unlinked it
            return
        chunk.shard = shard
        chunk.report = chunk.report._replace(shard=name, shard_incarnation=shard.incarnation)
        self._attempt(chunk, shard)

    def _attempt(self, chunk: _PendingChunk, shard: Peer) -> None:
        chunk.reply = ShardClient(shard).insert(chunk.report.lease, chunk.rows)
        chunk.deadline = self._clock() + TIMEOUT_SECONDS
        chunk.attempts += 1

    def _poll(self, chunk: _PendingChunk) -> ChunkReport | None:
        """The chunk's final report, or None while it is in flight. An overdue one is retried."""
        if chunk.shard is None or chunk.reply is None:
            return None
        report = chunk.report
        row_count = chunk.rows[..., 0].size
        if succeeded(chunk.reply):
            return report._replace(rows=row_count, stats=chunk.reply.result())
        if self._peers.incarnation(report.shard) != report.shard_incarnation:
            return report._replace(lost_rows=row_count)
        # A failed call waits too, so that a dead shard loses no more than is already on its way.
        if self._clock() < chunk.deadline:
            return None
        if chunk.attempts >= _ATTEMPTS:
            return report._replace(lost_rows=row_count)
        self._attempt(chunk, chunk.shard)
        return None
