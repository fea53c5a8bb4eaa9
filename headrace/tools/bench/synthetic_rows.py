"""Random rows of Ant's shape, for the benchmarks."""

import numpy as np
from numpy.typing import NDArray

from headrace.core.messages import Lease, ShardStats
from headrace.core.peers import Peers
from headrace.core.roles import SHARD
from headrace.core.specs import EnvSpec, transition_layout

SPEC = EnvSpec({"state": (27,)}, True, 8, "positional", 0.05)
LAYOUT = transition_layout(SPEC)
_FILLING_ROWS = 32_768


def rows(count: int) -> NDArray[np.float32]:
    made = np.random.default_rng(0).random((count, LAYOUT.width), np.float32)
    LAYOUT.unpack(made)["truncated"][:] = 0
    return made


def fill(peers: Peers, capacity: int) -> dict[str, ShardStats]:
    """Fills the shards, which hold `capacity` rows between them."""
    shards, shard_stats = peers.names(SHARD), {}
    chunk = rows(min(_FILLING_ROWS, capacity // len(shards)))
    for shard in shards:
        for number in range(capacity // len(shards) // len(chunk) + 1):
            stats = peers.shard(shard).insert(Lease(-1, number), chunk).result(60)
            assert stats is not None
            shard_stats[shard] = stats
    return shard_stats
