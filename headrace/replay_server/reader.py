"""The learner's end of replay: uniform draws over all shards."""

import time
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace.core.errors import RunFailed
from headrace.core.messages import Block
from headrace.core.roles import SHARD, Peers

_PATIENCE_SECONDS = 120.0


@dataclass
class Draw:
    replies: dict[str, Future[Any]]
    shares: dict[str, float]  # of all rows, by shard
    deadline: float

    def done(self) -> bool:
        silent = [shard for shard, reply in self.replies.items() if not reply.done()]
        if silent and time.monotonic() > self.deadline:
            raise RunFailed(f"{silent[0]} has sent no sample for {_PATIENCE_SECONDS:.0f} s")
        return not silent


class Reader:
    """A draw is one block for each shard, so replies stay large however many shards there are.

    Splitting it by a multinomial over the shards' sizes, then shuffling, makes every row of every
    batch an independent uniform draw from the whole store.
    """

    def __init__(self, peers: Peers, block_rows: int, rng: np.random.Generator) -> None:
        self._peers, self._block_rows, self._rng = peers, block_rows, rng
        self._sizes: dict[str, int] = {}

    @property
    def draw_rows(self) -> int:
        return self._block_rows * len(self._peers.names(SHARD))

    def note_size(self, shard: str, rows: int) -> None:
        """Receipts may come out of order, and a ring never shrinks."""
        self._sizes = self._sizes | {shard: max(rows, self._sizes.get(shard, 0))}

    def request(self) -> Draw:
        sizes = self._sizes
        shares = {shard: rows / sum(sizes.values()) for shard, rows in sizes.items() if rows}
        counts = self._rng.multinomial(self.draw_rows, list(shares.values()))
        replies = {
            shard: self._peers.call(shard, "sample", int(count))
            for shard, count in zip(shares, counts, strict=True)
            if count
        }
        return Draw(replies, shares, time.monotonic() + _PATIENCE_SECONDS)

    def mix(self, draw: Draw) -> list[Block]:
        """The blocks of a finished draw, in new memory: a view would pin its message in Ray."""
        parts = []
        for shard, reply in draw.replies.items():
            part = reply.result()
            parts.append(part._replace(probabilities=part.probabilities * draw.shares[shard]))
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        if len(parts) > 1:
            order = self._rng.permutation(len(columns[0]))
            columns = [column.take(order, axis=0) for column in columns]
        starts = range(0, len(columns[0]), self._block_rows)
        return [Block(*(c[start : start + self._block_rows] for c in columns)) for start in starts]
