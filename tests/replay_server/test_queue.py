"""Queues of trajectories, and the reader that makes a rollout of them."""

import numpy as np
import pytest

from headrace.config.settings import Settings
from headrace.core.messages import ChunkReport, Lease
from headrace.replay_server.queue import QueueShard
from headrace.replay_server.queue_reader import QueueReader
from tests.replay_server.helpers import peers_of

SETTINGS = Settings(  # a block is 16 rows, rounded up to three chunks of 6
    algo="ppo",
    samples_per_insert=2,
    envs_per_actor=2,
    chunk_steps=3,
    batch_size=4,
    updates_per_call=4,
)


def chunk(number):
    """[3 steps, 2 envs] of rows that hold their chunk, env and time."""
    return np.float32([[[number, env, time] for env in range(2)] for time in range(3)])


def test_a_chunk_comes_out_once_and_takes_older_ones_with_it():
    shard = QueueShard()
    for n in (1, 0, 2, 1):
        shard.insert(Lease(0, n), chunk(n))
    assert len(shard) == 18
    np.testing.assert_array_equal(shard.take([Lease(0, 1)]), [chunk(1)])
    shard.insert(Lease(0, 1), chunk(1))  # a late retry
    assert len(shard) == 6
    with pytest.raises(KeyError):
        shard.take([Lease(0, 1)])


def read_one_block(shards):
    """Deal three chunks round the shards, and read them back."""
    reports = []
    for n in range(3):
        lease = Lease(0, n)
        index = n % len(shards)
        shards[index].insert(lease, chunk(n))
        reports.append(ChunkReport(lease, "actor-0", 0, 6, 0, 0.0, 0, {}, f"shard-{index}"))
    reader = QueueReader(peers_of(shards), SETTINGS, np.random.default_rng(0), lambda: reports)
    [fetched] = reader.assemble(reader.request())
    return fetched.device_batch


def test_a_block_is_whole_trajectories_which_leave_their_shards():
    shards = [QueueShard(), QueueShard()]
    by_env = read_one_block(shards).rows.swapaxes(0, 1)
    assert sorted(by_env.tolist()) == [
        [[n, env, time] for time in range(3)] for n in range(3) for env in range(2)
    ]
    assert not any(map(len, shards))


def test_each_epoch_has_its_own_order_and_takes_a_step_at_most_once():
    order = read_one_block([QueueShard(), QueueShard()]).order
    assert order.shape == (SETTINGS.block_updates, 4) == (8, 4)
    first, second = order.reshape(2, 16).tolist()
    assert first != second
    assert len(set(first)) == len(set(second)) == 16
