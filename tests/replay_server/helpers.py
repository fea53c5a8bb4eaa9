"""Rows that can be told apart, and shards within this process."""

import numpy as np

from headrace.core.peers import LocalPeer, Peers
from headrace.replay_server.prioritised import PrioritisedShard
from headrace.replay_server.shard import Shard

WIDTH = 2


def numbered(start, stop):
    """Rows whose every word is the row's number."""
    return np.arange(start, stop, dtype=np.float32)[:, None].repeat(WIDTH, axis=1)


def uniform_shard(capacity, index=0):
    return Shard(index, capacity, WIDTH, np.random.default_rng(index))


def prioritised_shard(capacity, index=0, exponent=1.0):
    return PrioritisedShard(index, capacity, WIDTH, np.random.default_rng(index), exponent)


def peers_of(shards):
    """A table in which these are shard-0, shard-1 and so on."""
    return Peers({f"shard-{n}": LocalPeer(shard) for n, shard in enumerate(shards)})
