"""Takes whole trajectories from the shards' queues, a rollout at a time."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from headrace.config.settings import DataSettings
from headrace.core.clients import ShardClient
from headrace.core.messages import ChunkReport, DeviceBatch, SampledRows, ShardStats
from headrace.core.peers import Peers
from headrace.replay_server.reader import Draw, FetchedBlock, Reader


class QueueReader(Reader[Draw]):
    """Fetches the chunks that `next_chunks` names as one block. The prefetch thread owns it."""

    def __init__(
        self,
        peers: Peers,
        settings: DataSettings,
        rng: np.random.Generator,
        next_chunks: Callable[[], list[ChunkReport]],
    ) -> None:
        self.blocks_per_draw = 1
        self.shard_stats = {}
        self._peers = peers
        self._settings = settings
        self._rng = rng
        self._next_chunks = next_chunks

    def request(self) -> Draw:
        leases_by_shard = defaultdict(list)
        for chunk in self._next_chunks():
            leases_by_shard[chunk.shard].append(chunk.lease)
        return Draw(self._peers, ShardClient.take, leases_by_shard)

    def assemble(self, draw: Draw) -> list[FetchedBlock]:
        chunks = [chunk for reply in draw.replies.values() for chunk in reply.result()]
        rows = np.concatenate(chunks, axis=1)
        return [FetchedBlock(DeviceBatch(rows, order=self._shuffled_batches()), None)]

    def _shuffled_batches(self) -> NDArray[np.int32]:
        """The [K, B] steps of every epoch's batches. On a device, shuffling would take a sort."""
        steps = self._settings.block_rows
        batch_size = self._settings.batch_size
        used = steps - steps % batch_size
        epochs = [self._shuffled_steps()[:used] for _ in range(self._settings.epochs)]
        return np.array(epochs, np.int32).reshape(-1, batch_size)

    def _shuffled_steps(self) -> NDArray[np.int64]:
        """With memory, each env's steps stay together and in order."""
        steps = self._settings.block_rows
        if not self._settings.memory:
            return self._rng.permutation(steps)
        by_env = np.arange(steps).reshape(self._settings.chunk_steps, -1).T
        return self._rng.permutation(by_env).ravel()

    # The ledger knows where each chunk is, and a queue has neither stats nor priorities.

    def add_shard(self, shard: str, stats: ShardStats) -> None:
        pass

    def remove_shard(self, shard: str) -> None:
        pass

    def update_stats(self, shard: str, incarnation: int | None, stats: ShardStats) -> None:
        pass

    def set_priorities(self, block: SampledRows, priorities: NDArray[np.float32]) -> None:
        pass
