import numpy as np
import pytest

from headrace.config.settings import Settings
from headrace.core.messages import ChunkReport, Lease
from headrace.core.peers import LocalPeer, Peers
from headrace.replay_server.queue import QueueShard
from headrace.replay_server.reader import QueueReader


def chunk(number):
    """[3 steps, 2 envs] of rows that hold their chunk, env and time."""
    return np.float32([[[number, env, time] for env in range(2)] for time in range(3)])


def test_a_chunk_comes_out_once_and_takes_older_ones_with_it():
    shard = QueueShard()
    for n in (1, 0, 2, 1):
        shard.insert(Lease(0, n), chunk(n))
    assert len(shard) == 18
    np.testing.assert_array_equal(shard.take([Lease(0, 1)]), chunk(1))
    shard.insert(Lease(0, 1), chunk(1))  # a late retry
    assert len(shard) == 6
    with pytest.raises(KeyError):
        shard.take([Lease(0, 1)])


def test_a_block_is_whole_trajectories_and_each_epoch_takes_a_step_at_most_once():
    shards, receipts = {f"shard-{n}": QueueShard() for n in range(2)}, []
    for n in range(3):
        receipts.append(ChunkReport(Lease(0, n), "actor-0", 0, 6, 0, 0.0, 0, {}, f"shard-{n % 2}"))
        shards[receipts[-1].shard].insert(Lease(0, n), chunk(n))
    sizes = {"envs_per_actor": 2, "chunk_steps": 3, "batch_size": 4, "updates_per_call": 4}
    settings = Settings(algo="ppo", samples_per_insert=2, **sizes)  # 16 rows, rounded up to 18
    peers = Peers({name: LocalPeer(shard) for name, shard in shards.items()})
    reader = QueueReader(peers, settings, np.random.default_rng(0), lambda: receipts)
    [(device_batch, _)] = reader.mix(reader.request())
    assert sorted(device_batch.rows.swapaxes(0, 1).tolist()) == [
        [[n, env, time] for time in range(3)] for n in range(3) for env in range(2)
    ]
    assert device_batch.order.shape == (settings.block_updates, 4) == (8, 4)
    first, second = device_batch.order.reshape(2, 16).tolist()
    assert first != second
    assert len(set(first)) == len(set(second)) == 16
    assert not any(map(len, shards.values()))
