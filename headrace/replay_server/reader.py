"""The learner's end of replay: what a reader offers, and the draws that it makes."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from headrace.core.clients import ShardClient, succeeded
from headrace.core.messages import DeviceBatch, SampledRows, ShardStats
from headrace.core.peers import Peers
from headrace.system.stopwatch import WakingClock

RETRY_SECONDS = 0.5  # after a failed draw: time for the supervisor to remove a dead shard
_TIMEOUT_SECONDS = 120.0


class FetchedBlock(NamedTuple):
    """One block from replay. It is in new memory: a view would pin its message in Ray's store."""

    device_batch: DeviceBatch
    source: Any  # says where its rows lie in replay; None once they have left it


class Draw:
    """One request for rows, made as a call to each of some shards.

    It is used whole or not at all: without one shard's reply, the rest would be a biased sample.
    """

    def __init__[Argument](
        self,
        peers: Peers,
        method: Callable[[ShardClient, Argument], Future[Any]],
        arguments: Mapping[str, Argument],
    ) -> None:
        """`arguments` names the shards to call, and gives each one's argument."""
        self._peers = peers
        self._age = WakingClock()  # a pause of the whole run does not make a draw overdue
        self._incarnations = {shard: peers.incarnation(shard) for shard in arguments}
        self.replies = {
            shard: method(peers.shard(shard), argument) for shard, argument in arguments.items()
        }

    def is_answered(self) -> bool:
        return bool(self.replies) and all(map(succeeded, self.replies.values()))

    def has_failed(self) -> bool:
        """Whether it had no shard to ask, or one of its replies will never come."""
        return not self.replies or any(map(self._call_has_failed, self.replies))

    def _call_has_failed(self, shard: str) -> bool:
        reply = self.replies[shard]
        if reply.done():
            return reply.exception() is not None
        is_replaced = self._peers.incarnation(shard) != self._incarnations[shard]
        return is_replaced or self._age.now() > _TIMEOUT_SECONDS


class Reader[DrawT: Draw](Protocol):
    """Requests rows from the shards, and assembles the replies into blocks.

    Only the prefetch thread calls `request` and `assemble`. Any thread may call the rest.
    """

    blocks_per_draw: int
    shard_stats: dict[str, ShardStats]  # the newest known; replaced on a change, never edited

    def request(self) -> DrawT:
        """Ask the shards for `blocks_per_draw` blocks, without waiting."""

    def assemble(self, draw: DrawT) -> list[FetchedBlock]:
        """Turn the replies of an answered draw into its blocks."""

    def add_shard(self, shard: str, stats: ShardStats) -> None: ...

    def remove_shard(self, shard: str) -> None: ...

    def update_stats(self, shard: str, incarnation: int | None, stats: ShardStats) -> None:
        """Keep these stats, unless newer ones are known or that incarnation has been replaced."""

    def set_priorities(self, block: SampledRows, priorities: NDArray[np.float32]) -> None:
        """Send the new priorities of a block's rows to their shards, without waiting."""
