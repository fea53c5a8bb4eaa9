"""Fetches each shard's rows once, in the order that it stored them."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from headrace.core.clients import ShardClient
from headrace.core.messages import Piece, ShardStats
from headrace.core.peers import Peers
from headrace.core.roles import SHARD
from headrace.replay_server.reader import RETRY_SECONDS, Draw, Reader
from headrace.system.stopwatch import Clock


class ShardLife(NamedTuple):
    """One incarnation of a shard. A row's position counts the rows that it stored before that."""

    name: str
    incarnation: int | None


class NewRows(NamedTuple):
    """Consecutive rows of a shard."""

    shard: ShardLife
    first: int  # the position of the first
    piece: Piece


@dataclass
class _Cursor:
    position: int = 0  # of the next row to fetch
    request: Draw | None = None
    retry_at: float = 0.0


class TailReader:
    """Follows the shards that `reader` knows of, with one request at a time to each.

    A shard's replacement is read from its first row. Rows that are not among a shard's `newest`
    are passed over. One thread calls `poll`, and any thread may call `live_shards`.
    """

    def __init__(
        self,
        peers: Peers,
        reader: Reader[Any],
        newest: int,
        rows_per_reply: int,
        on_reply: Callable[..., object],
        clock: Clock = time.monotonic,
    ) -> None:
        self._peers = peers
        self._reader = reader
        self._newest = newest
        self._rows_per_reply = rows_per_reply
        self._on_reply = on_reply
        self._clock = clock
        self._cursors: dict[ShardLife, _Cursor] = {}

    def live_shards(self) -> dict[ShardLife, ShardStats]:
        """The newest known stats of each shard."""
        # A shard's stats go before its replacement is linked. So, read in this order, a
        # replacement is never given the stats of the shard before it.
        lives = [
            ShardLife(name, self._peers.incarnation(name)) for name in self._peers.names(SHARD)
        ]
        stats = self._reader.shard_stats
        return {life: stats[life.name] for life in lives if life.name in stats}

    def poll(self) -> Iterator[NewRows]:
        """Ask for the rows that the shards have gained, and give those that have come."""
        live = self.live_shards()
        self._cursors = {shard: self._cursors.get(shard) or _Cursor() for shard in live}
        for shard, cursor in self._cursors.items():
            self._request(shard, cursor, live[shard].written)
            if new_rows := self._receive(shard, cursor):
                yield new_rows

    def _request(self, shard: ShardLife, cursor: _Cursor, written: int) -> None:
        if cursor.request or cursor.position >= written or self._clock() < cursor.retry_at:
            return
        since = max(cursor.position, written - self._newest)
        cursor.request = Draw(self._peers, self._snapshot, {shard.name: since})
        cursor.request.replies[shard.name].add_done_callback(self._on_reply)

    def _snapshot(self, shard: ShardClient, since: int) -> Any:
        return shard.snapshot(since, self._rows_per_reply)

    def _receive(self, shard: ShardLife, cursor: _Cursor) -> NewRows | None:
        request = cursor.request
        if request is None:
            return None
        if request.is_answered() and self._peers.incarnation(shard.name) == shard.incarnation:
            piece, cursor.position = request.replies[shard.name].result()
            cursor.request = None
            return NewRows(shard, cursor.position - len(piece.rows), piece)
        if request.has_failed():
            cursor.request = None
            cursor.retry_at = self._clock() + RETRY_SECONDS
        return None
