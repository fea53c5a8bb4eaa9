"""Streams the shards' new rows into the mirror, and draws the learner's blocks from it."""

import queue
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from headrace.config.settings import DataSettings
from headrace.core.messages import SampledRows, ShardStats
from headrace.core.peers import Peers
from headrace.core.roles import index_of, shard_capacity
from headrace.learner.ledger import Ledger
from headrace.learner.mirror import Mirror, Page
from headrace.learner.prefetch import BlockSource
from headrace.replay_server.reader import FetchedBlock, Reader
from headrace.replay_server.shard import SLOT_BITS
from headrace.replay_server.tail_reader import ShardLife, TailReader
from headrace.system.loop import Loop
from headrace.system.stopwatch import Clock

_REPLY_BYTES = 8 * 10**6  # Ray moves arrays four times as fast in these as in 1 MB


class _Arrival(NamedTuple):
    """One reply's rows, on their way to the devices."""

    shard: ShardLife
    positions: range
    pages: list[Page]


@dataclass
class _Ring:
    """What the mirror holds of one shard."""

    held: range  # positions
    first_goal: int  # the position up to which it is filled before anything is drawn


class _Origin(NamedTuple):
    """Where a block's rows came from."""

    slots: jax.Array
    held: list[range]  # by each ring, at the draw


class MirrorPrefetcher(BlockSource):
    """Sends each row to the devices once, however often it is sampled.

    The ledger's ratio counts only rows that have reached the mirror, so a slow stream holds back
    the learner and then the actors. A lost shard's rows leave the mirror with it.

    The prefetch thread fetches rows and starts their transfer. The step thread calls `take`, and
    owns the rings. If not `threaded`, `take` does the fetching itself.
    """

    def __init__(
        self,
        settings: DataSettings,
        reader: Reader[Any],
        ledger: Ledger,
        peers: Peers,
        mirror: Mirror,
        threaded: bool,
        clock: Clock = time.monotonic,
    ) -> None:
        self.capacity_samples = settings.prefetch * settings.block_samples
        self._awaits_rows = False
        self._settings = settings
        self._ledger = ledger
        self._mirror = mirror
        self._threaded = threaded
        self._rings: dict[ShardLife, _Ring] = {}
        self._arrivals: queue.SimpleQueue[_Arrival] = queue.SimpleQueue()
        self._most_arrivals = settings.prefetch * mirror.shards
        self._loop = Loop(self._fetch, "prefetcher")
        chunks_per_reply = max(1, _REPLY_BYTES // (4 * mirror.width * settings.chunk_rows))
        rows_per_reply = chunks_per_reply * settings.chunk_rows
        self._tail = TailReader(peers, reader, mirror.ring_rows, rows_per_reply, self.wake, clock)
        if threaded:
            self._loop.start()

    @property
    def is_waiting_for_replay(self) -> bool:
        return self._awaits_rows

    def take(self, timeout: float) -> FetchedBlock | None:
        self._loop.raise_if_failed()
        if not self._threaded:
            self._fetch()
        fetched = self._write_and_draw()
        if fetched is None and self._threaded:
            with suppress(queue.Empty):
                self._write(self._arrivals.get(timeout=timeout), self._tail.live_shards())
                fetched = self._write_and_draw()
        return fetched

    def after_start(self, fetched: FetchedBlock, priorities: jax.Array | None) -> None:
        """The priorities are queued before any new page, so that they reach the rows drawn."""
        if priorities is not None:
            self._mirror.set_priorities(fetched.source.slots, priorities)

    def locate(self, fetched: FetchedBlock) -> SampledRows:
        origin: _Origin = fetched.source
        ring_rows = self._mirror.ring_rows
        shards = self._mirror.shards
        index, offset = np.divmod(np.asarray(origin.slots, np.int64), ring_rows)
        first = np.array([held.start for held in origin.held])[index]
        position = first + (offset - first) % ring_rows
        capacities = [
            shard_capacity(self._settings.replay_capacity, shards, n) for n in range(shards)
        ]
        generations, slots = np.divmod(position, np.array(capacities)[index])
        unknown = np.empty(0, np.float32)
        return SampledRows(unknown, index << SLOT_BITS | slots, generations, unknown)

    def wake(self, *_: object) -> None:
        self._loop.wake()

    def stop(self) -> None:
        self._loop.stop()

    def _fetch(self) -> bool:
        if self._arrivals.qsize() >= self._most_arrivals:
            return False
        has_received = False
        for shard, first, piece in self._tail.poll():
            pages = self._mirror.put(index_of(shard.name), first, piece)
            self._arrivals.put(_Arrival(shard, range(first, first + len(piece.rows)), pages))
            has_received = True
        return has_received

    def _write_and_draw(self) -> FetchedBlock | None:
        arrivals = [self._arrivals.get() for _ in range(self._arrivals.qsize())]
        live = self._tail.live_shards()
        self._rings = {shard: ring for shard, ring in self._rings.items() if shard in live}
        for arrival in arrivals:
            self._write(arrival, live)
        awaited = {shard: self._rows_awaited(shard, stats) for shard, stats in live.items()}
        self._awaits_rows = any(awaited.values())
        if not self._rings or any(awaited[shard] and not self._is_filled(shard) for shard in live):
            return None
        if not self._ledger.try_draw(self._settings.block_samples, sum(awaited.values())):
            return None
        held = [range(0)] * self._mirror.shards
        for shard, ring in self._rings.items():
            held[index_of(shard.name)] = ring.held
        block, slots = self._mirror.draw(held)
        return FetchedBlock(block, _Origin(slots, held))

    def _write(self, arrival: _Arrival, live: dict[ShardLife, ShardStats]) -> None:
        self.wake()  # there is room for another
        if arrival.shard not in live:
            return
        for page in arrival.pages:
            self._mirror.write(page)
        ring = self._rings.setdefault(arrival.shard, _Ring(range(0), live[arrival.shard].written))
        first = arrival.positions.start
        if first == ring.held.stop:  # else rows were passed over, and those before them are too old
            first = ring.held.start
        ring.held = range(first, arrival.positions.stop)[-self._mirror.ring_rows :]

    def _rows_awaited(self, shard: ShardLife, stats: ShardStats) -> int:
        """How many of a shard's rows have yet to reach the mirror."""
        mirrored = self._rings[shard].held.stop if shard in self._rings else 0
        return max(0, min(stats.written - mirrored, stats.rows, self._mirror.ring_rows))

    def _is_filled(self, shard: ShardLife) -> bool:
        ring = self._rings.get(shard)
        return ring is not None and ring.held.stop >= ring.first_goal
