"""Samples transitions over all the shards, as if they were one buffer."""

import threading
from concurrent.futures import Future
from functools import partial

import numpy as np
from numpy.typing import NDArray

from headrace.config.settings import DataSettings
from headrace.core.clients import ShardClient
from headrace.core.messages import DeviceBatch, SampledRows, ShardStats
from headrace.core.peers import Peers
from headrace.core.roles import index_of
from headrace.replay_server.reader import Draw, FetchedBlock, Reader
from headrace.replay_server.shard import SLOT_BITS


class SampleDraw(Draw):
    """A draw of sampled rows, which remembers how it was split among the shards."""

    def __init__(
        self, peers: Peers, counts: dict[str, int], shares: dict[str, float], rows_held: int
    ) -> None:
        super().__init__(peers, ShardClient.sample, counts)
        self.shares = shares  # the probability that a row was asked of each shard
        self.rows_held = rows_held  # by all the shards


class SamplingReader(Reader[SampleDraw]):
    """Draws one block for each shard at a time, so replies stay large however many there are.

    A draw is split by a multinomial over the shards' masses, and then shuffled. That makes every
    row of every batch an independent sample from all of replay. A row's probability comes from the
    split that was really used, so its importance weight is right even if a mass was out of date.

    The prefetch thread owns the random stream. A lock orders the changes of `shard_stats`.
    """

    def __init__(
        self, peers: Peers, settings: DataSettings, rng: np.random.Generator, shards: int
    ) -> None:
        self.blocks_per_draw = shards
        self.shard_stats = {}
        self._peers = peers
        self._settings = settings
        self._rng = rng
        self._lock = threading.Lock()

    def request(self) -> SampleDraw:
        stocked = {shard: stats for shard, stats in self.shard_stats.items() if stats.rows}
        total_mass = sum(stats.mass for stats in stocked.values())
        shares = {shard: stats.mass / total_mass for shard, stats in stocked.items()}
        rows_held = sum(stats.rows for stats in stocked.values())
        return SampleDraw(self._peers, self._split(shares), shares, rows_held)

    def _split(self, shares: dict[str, float]) -> dict[str, int]:
        """How many rows to ask of each shard, leaving out the shards that get none."""
        if not shares:
            return {}
        wanted = self.blocks_per_draw * self._settings.block_rows
        counts = self._rng.multinomial(wanted, list(shares.values())).tolist()
        return {shard: count for shard, count in zip(shares, counts, strict=True) if count}

    def assemble(self, draw: SampleDraw) -> list[FetchedBlock]:
        parts = []
        for shard, reply in draw.replies.items():
            part = reply.result()
            parts.append(part._replace(probabilities=part.probabilities * draw.shares[shard]))
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        if len(parts) > 1:
            order = self._rng.permutation(len(columns[0]))
            columns = [column.take(order, axis=0) for column in columns]
        axes = (-1, self._settings.updates_per_call, self._settings.batch_size)
        by_block = [column.reshape(axes + column.shape[1:]) for column in columns]
        fetched = []
        for block in map(SampledRows, *by_block):
            weights = self._importance_weights(block, draw.rows_held)
            fetched.append(FetchedBlock(DeviceBatch(block.rows, weights), block))
        return fetched

    def _importance_weights(self, block: SampledRows, rows_held: int) -> NDArray[np.float32] | None:
        if not self._settings.prioritised:
            return None
        return (rows_held * block.probabilities) ** -self._settings.importance_exponent

    def add_shard(self, shard: str, stats: ShardStats) -> None:
        with self._lock:
            self.shard_stats = self.shard_stats | {shard: stats}

    def remove_shard(self, shard: str) -> None:
        with self._lock:
            self.shard_stats = {
                name: stats for name, stats in self.shard_stats.items() if name != shard
            }

    def update_stats(self, shard: str, incarnation: int | None, stats: ShardStats) -> None:
        with self._lock:
            if shard in self.shard_stats and self._peers.incarnation(shard) == incarnation:
                newest = max(stats, self.shard_stats[shard])
                self.shard_stats = self.shard_stats | {shard: newest}

    def set_priorities(self, block: SampledRows, priorities: NDArray[np.float32]) -> None:
        """Every shard is called, since each gives its new rows the highest of these priorities."""
        owners = block.ids >> SLOT_BITS
        highest = float(priorities.max())
        for shard in self.shard_stats:
            own = owners == index_of(shard)
            incarnation = self._peers.incarnation(shard)
            reply = self._peers.shard(shard).set_priorities(
                block.ids[own], block.generations[own], priorities[own], highest
            )
            reply.add_done_callback(partial(self._update_from_reply, shard, incarnation))

    def _update_from_reply(
        self, shard: str, incarnation: int | None, reply: Future[ShardStats]
    ) -> None:
        if reply.exception() is None:  # a shard that has failed is the supervisor's to report
            self.update_stats(shard, incarnation, reply.result())
