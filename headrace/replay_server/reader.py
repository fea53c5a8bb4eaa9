"""The learner's end of replay: draws over all shards, made ready for the device."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.core.errors import RunFailed
from headrace.core.messages import Block, Feed, Level, Receipt
from headrace.core.roles import SHARD, Peers
from headrace.core.settings import Settings
from headrace.replay_server.shard import SLOT_BITS

_PATIENCE_SECONDS = 120.0

Delivery = tuple[Feed, Block | None]  # in new memory: a view would pin its message in Ray


@dataclass
class Draw:
    replies: dict[str, Future[Any]]
    shares: dict[str, float] = field(default_factory=dict)  # of the samples, by shard
    rows: int = 0  # in all shards
    asked_at: float = field(default_factory=time.monotonic)

    def done(self) -> bool:
        silent = [shard for shard, reply in self.replies.items() if not reply.done()]
        if silent and time.monotonic() > self.asked_at + _PATIENCE_SECONDS:
            raise RunFailed(f"{silent[0]} has sent no sample for {_PATIENCE_SECONDS:.0f} s")
        return not silent


class Reader:
    """A draw is one block for each shard, so replies stay large however many shards there are.

    Splitting it by a multinomial over the shards' masses, then shuffling, makes every row of every
    batch an independent draw from the whole store. A row's probability is worked out from the split
    that was really used, so its importance weight is right even if a mass was out of date.
    """

    def __init__(self, peers: Peers, settings: Settings, rng: np.random.Generator) -> None:
        self._peers, self._settings, self._rng = peers, settings, rng
        self._levels: dict[str, Level] = {}
        self._lock = threading.Lock()

    @property
    def blocks_per_draw(self) -> int:
        return len(self._peers.names(SHARD))

    def note(self, shard: str, level: Level) -> None:
        """Levels may come out of order."""
        with self._lock:
            self._levels = self._levels | {shard: max(level, self._levels.get(shard, level))}

    def request(self) -> Draw:
        levels = self._levels
        mass = sum(level.mass for level in levels.values())
        shares = {shard: level.mass / mass for shard, level in levels.items() if level.rows}
        wanted = self.blocks_per_draw * self._settings.block_rows
        counts = self._rng.multinomial(wanted, list(shares.values()))
        replies = {
            shard: self._peers.call(shard, "sample", int(count))
            for shard, count in zip(shares, counts, strict=True)
            if count
        }
        return Draw(replies, shares, sum(level.rows for level in levels.values()))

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
        return [(Feed(block.rows, self._weights(block, draw.rows)), block) for block in blocks]

    def _weights(self, block: Block, rows: int) -> NDArray[np.float32] | None:
        s = self._settings
        return (rows * block.probabilities) ** -s.importance_exponent if s.prioritised else None

    def set_priorities(self, block: Block, priorities: NDArray[np.float32]) -> None:
        """Never waits. In every shard, new rows get the highest of these priorities."""
        owners, highest = block.ids >> SLOT_BITS, float(priorities.max())
        for shard in self._peers.names(SHARD):
            own = owners == int(shard.partition("-")[2])
            rows = block.ids[own], block.generations[own], priorities[own]
            reply = self._peers.call(shard, "set_priorities", *rows, highest)
            reply.add_done_callback(partial(self._note_reply, shard))

    def _note_reply(self, shard: str, reply: Future[Any]) -> None:
        if reply.exception() is None:  # a shard that has failed is the supervisor's to report
            self.note(shard, reply.result())


class QueueReader:
    """A draw is one block of whole trajectories: the chunks that `next_chunks` names."""

    blocks_per_draw = 1

    def __init__(
        self,
        peers: Peers,
        settings: Settings,
        rng: np.random.Generator,
        next_chunks: Callable[[], list[Receipt]],
    ) -> None:
        self._peers, self._settings, self._rng = peers, settings, rng
        self._next_chunks = next_chunks

    def request(self) -> Draw:
        leases = defaultdict(list)
        for receipt in self._next_chunks():
            leases[receipt.shard].append(receipt.lease)
        return Draw({shard: self._peers.call(shard, "take", own) for shard, own in leases.items()})

    def mix(self, draw: Draw) -> list[Delivery]:
        """Each epoch is shuffled here: on a device it would take a sort."""
        s = self._settings
        rows = np.concatenate([reply.result() for reply in draw.replies.values()], axis=1)
        used = s.block_rows - s.block_rows % s.batch_size
        order = [self._rng.permutation(s.block_rows)[:used] for _ in range(s.epochs)]
        return [(Feed(rows, order=np.array(order, np.int32).reshape(-1, s.batch_size)), None)]
