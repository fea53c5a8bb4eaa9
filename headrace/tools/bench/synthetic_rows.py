"""Random rows of Ant's shape, for the benchmarks."""

import numpy as np
from numpy.typing import NDArray

from headrace.core.messages import Lease, ShardStats
from headrace.core.peers import Peers
from headrace.core.roles import SHARD
from headrace.core.specs import transition_layout
from headrace.policies.spaces import EnvSpec

SPEC = EnvSpec(
    obs={"state": (27,)}, plain_obs=True, action_size=8, backend="positional", control_period=0.05
)
LAYOUT = transition_layout(SPEC)
_FILL_CHUNK_ROWS = 32_768
_FILL_INCARNATION = -1  # no learner's, so a shard takes no later chunk for a repeat
_TIMEOUT_SECONDS = 60


def rows(count: int) -> NDArray[np.float32]:
    """`count` packed transitions, the same on every call."""
    packed = np.random.default_rng(0).random((count, LAYOUT.width), np.float32)
    LAYOUT.unpack(packed)["truncated"][:] = 0
    return packed


def fill(peers: Peers, capacity: int) -> dict[str, ShardStats]:
    """Fill the shards, which hold `capacity` rows between them, and return their stats."""
    shards = peers.names(SHARD)
    shard_capacity = capacity // len(shards)
    chunk = rows(min(_FILL_CHUNK_ROWS, shard_capacity))
    shard_stats = {}
    for shard in shards:
        for number in range(shard_capacity // len(chunk) + 1):
            reply = peers.shard(shard).insert(Lease(_FILL_INCARNATION, number), chunk)
            stats = reply.result(_TIMEOUT_SECONDS)
            assert stats is not None
            shard_stats[shard] = stats
    return shard_stats
