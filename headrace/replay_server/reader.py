"""The learner's end of replay: draws over all shards, made ready for the device."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.config.settings import Settings
from headrace.core.clients import ShardClient, succeeded
from headrace.core.messages import Block, ChunkReport, DeviceBatch, ShardStats
from headrace.core.peers import Peers
from headrace.core.roles import index_of
from headrace.replay_server.shard import SLOT_BITS

_PATIENCE_SECONDS = 120.0

Delivery = tuple[DeviceBatch, Block | None]  # in new memory: a view would pin its message in Ray


class Draw:
    """One call to each of some shards. If any fails, the others' rows would be a biased sample."""

    def __init__(
        self,
        peers: Peers,
        call: Callable[[ShardClient, Any], Future[Any]],
        arguments: dict[str, Any],
    ) -> None:
        self._peers, self._deadline = peers, time.monotonic() + _PATIENCE_SECONDS
        self._starts = {shard: peers.incarnation(shard) for shard in arguments}
        self.replies = {shard: call(peers.shard(shard), own) for shard, own in arguments.items()}
        self.shares: dict[str, float] = {}  # of the samples, by shard
        self.rows = 0  # in all shards

    def is_answered(self) -> bool:
        return bool(self.replies) and all(map(succeeded, self.replies.values()))

    def is_hopeless(self) -> bool:
        return not self.replies or any(
            reply.exception() is not None
            if reply.done()
            else self._peers.incarnation(shard) != self._starts[shard]
            or time.monotonic() > self._deadline
            for shard, reply in self.replies.items()
        )


class Reader:
    """A draw is one block for each shard, so replies stay large however many shards there are.

    Splitting it by a multinomial over the shards' masses, then shuffling, makes every row of every
    batch an independent draw from the whole store. A row's probability is worked out from the split
    that was really used, so its importance weight is right even if a mass was out of date.
    """

    def __init__(
        self, peers: Peers, settings: Settings, rng: np.random.Generator, shards: int
    ) -> None:
        self._peers, self._settings, self._rng = peers, settings, rng
        self.blocks_per_draw = shards
        self.shard_stats: dict[str, ShardStats] = {}  # replaced, never changed
        self._lock = threading.Lock()

    def add_shard(self, shard: str, stats: ShardStats) -> None:
        with self._lock:
            self.shard_stats = self.shard_stats | {shard: stats}

    def remove_shard(self, shard: str) -> None:
        with self._lock:
            self.shard_stats = {
                name: stats for name, stats in self.shard_stats.items() if name != shard
            }

    def note(self, shard: str, start: int | None, stats: ShardStats) -> None:
        """Levels may come out of order, or from a shard that has since been replaced."""
        with self._lock:
            if shard in self.shard_stats and self._peers.incarnation(shard) == start:
                self.shard_stats = self.shard_stats | {shard: max(stats, self.shard_stats[shard])}

    def request(self) -> Draw:
        shard_stats = {shard: stats for shard, stats in self.shard_stats.items() if stats.rows}
        mass = sum(stats.mass for stats in shard_stats.values())
        shares = {shard: stats.mass / mass for shard, stats in shard_stats.items()}
        wanted = self.blocks_per_draw * self._settings.block_rows
        counts = self._rng.multinomial(wanted, list(shares.values())).tolist() if shares else []
        draw = Draw(
            self._peers,
            ShardClient.sample,
            {k: n for k, n in zip(shares, counts, strict=True) if n},
        )
        draw.shares, draw.rows = shares, sum(stats.rows for stats in shard_stats.values())
        return draw

    def mix(self, draw: Draw) -> list[Delivery]:
        s, parts = self._settings, []
        for shard, reply in draw.replies.items():
            part = reply.result()
            parts.append(part._replace(probabilities=part.probabilities * draw.shares[shard]))
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        if len(parts) > 1:
            order = self._rng.permutation(len(columns[0]))
            columns = [column.take(order, axis=0) for column in columns]
        shaped = (c.reshape(-1, s.updates_per_call, s.batch_size, *c.shape[1:]) for c in columns)
        blocks = [Block(*arrays) for arrays in zip(*shaped, strict=True)]
        return [
            (DeviceBatch(block.rows, self._weights(block, draw.rows)), block) for block in blocks
        ]

    def _weights(self, block: Block, rows: int) -> NDArray[np.float32] | None:
        s = self._settings
        return (rows * block.probabilities) ** -s.importance_exponent if s.prioritised else None

    def set_priorities(self, block: Block, priorities: NDArray[np.float32]) -> None:
        """Never waits. In every shard, new rows get the highest of these priorities."""
        owners, highest = block.ids >> SLOT_BITS, float(priorities.max())
        for shard in self.shard_stats:
            own, start = owners == index_of(shard), self._peers.incarnation(shard)
            rows = block.ids[own], block.generations[own], priorities[own]
            reply = self._peers.shard(shard).set_priorities(*rows, highest)
            reply.add_done_callback(partial(self._note_reply, shard, start))

    def _note_reply(self, shard: str, start: int | None, reply: Future[Any]) -> None:
        if reply.exception() is None:  # a shard that has failed is the supervisor's to report
            self.note(shard, start, reply.result())


class QueueReader:
    """A draw is one block of whole trajectories: the chunks that `next_chunks` names."""

    blocks_per_draw = 1

    def __init__(
        self,
        peers: Peers,
        settings: Settings,
        rng: np.random.Generator,
        next_chunks: Callable[[], list[ChunkReport]],
    ) -> None:
        self._peers, self._settings, self._rng = peers, settings, rng
        self._next_chunks = next_chunks

    def request(self) -> Draw:
        leases = defaultdict(list)
        for chunk_report in self._next_chunks():
            leases[chunk_report.shard].append(chunk_report.lease)
        return Draw(self._peers, ShardClient.take, leases)

    def mix(self, draw: Draw) -> list[Delivery]:
        """Each epoch is shuffled here: on a device it would take a sort."""
        s = self._settings
        rows = np.concatenate([reply.result() for reply in draw.replies.values()], axis=1)
        used = s.block_rows - s.block_rows % s.batch_size
        order = [self._rng.permutation(s.block_rows)[:used] for _ in range(s.epochs)]
        return [
            (DeviceBatch(rows, order=np.array(order, np.int32).reshape(-1, s.batch_size)), None)
        ]
