"""A ring of transitions: what it keeps, draws and saves."""

import tracemalloc

import numpy as np
import pytest

from headrace.core.messages import Lease
from headrace.replay_server.shard import SLOT_BITS
from tests.replay_server.helpers import numbered, prioritised_shard, uniform_shard


def test_only_written_rows_are_drawn():
    shard = uniform_shard(1000)
    shard.insert("a", numbered(1, 6))
    block = shard.sample(500)
    assert set(block.rows[:, 0]) == {1, 2, 3, 4, 5}
    assert (block.probabilities == np.float32(0.2)).all()


def test_a_ring_keeps_the_newest_rows_and_knows_their_generation():
    shard = uniform_shard(10, index=3)
    held = [shard.insert(n, numbered(7 * n, 7 * n + 7)).rows for n in range(5)]
    assert held == [7, 10, 10, 10, 10]
    block = shard.sample(500)
    assert set(block.rows[:, 0]) == set(range(25, 35))
    assert (block.ids >> SLOT_BITS == 3).all()
    assert (block.generations * 10 + block.ids % 2**SLOT_BITS == block.rows[:, 0]).all()


def test_a_chunk_sent_twice_is_stored_once():
    shard = uniform_shard(100)
    leases = [Lease(0, 1), Lease(0, 1), Lease(1, 1)]
    assert [shard.insert(lease, numbered(0, 5)).rows for lease in leases] == [5, 5, 10]


def test_a_snapshot_gives_only_what_is_new_and_still_held():
    shard = uniform_shard(10)
    for n in range(3):
        shard.insert(n, numbered(6 * n, 6 * n + 6))
    taken = [shard.snapshot(since, 4) for since in (0, 12, 16, 18)]
    assert [(piece.rows[:, 0].tolist(), end) for piece, end in taken] == [
        ([8, 9, 10, 11], 12),
        ([12, 13, 14, 15], 16),
        ([16, 17], 18),
        ([], 18),
    ]


@pytest.mark.parametrize("make_shard", [uniform_shard, prioritised_shard])
def test_memory_is_flat_once_the_ring_is_full(make_shard):
    tracemalloc.start()
    shard = make_shard(100_000)
    bytes_by_lap = {}
    for n in range(1, 201):
        shard.insert(n, numbered(0, 10_000))
        bytes_by_lap[n / 10], _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert bytes_by_lap[20] < 1.1 * bytes_by_lap[2]
