import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from headrace.config.settings import Settings
from headrace.core.peers import LocalPeer, Peers
from headrace.replay_server.prioritised import PrioritisedShard
from headrace.replay_server.reader import Reader
from headrace.replay_server.sum_tree import SumTree


def numbered(start, stop):
    return np.arange(start, stop, dtype=np.float32)[:, None]


def make_shard(capacity, index=0, exponent=1.0):
    return PrioritisedShard(index, capacity, 1, np.random.default_rng(index), exponent)


@given(capacity=st.integers(1, 3000), seed=st.integers(0, 1000))
def test_the_tree_finds_what_a_running_total_does(capacity, seed):
    rng, tree, masses = np.random.default_rng(seed), SumTree(capacity), np.ones(capacity)
    tree.fill(0, capacity, 1.0)
    for count in (0, 1, 5, capacity):
        slots = rng.permutation(capacity)[:count]
        masses[slots] = rng.integers(0, 5, len(slots))
        tree.set(slots, masses[slots])
        points = np.arange(masses.sum())
        assert (tree.find(points) == masses.cumsum().searchsorted(points, "right")).all()
        assert tree.total == masses.sum()


def test_after_100_000_updates_no_unwritten_row_is_drawn_and_the_root_is_the_sum():
    shard, rng = make_shard(1000), np.random.default_rng(0)
    shard.insert(0, numbered(0, 500))
    for _ in range(1000):
        block = shard.sample(100)
        assert block.ids.max() < 500
        priorities = np.float32(10 ** rng.uniform(-9, 9, 100))
        priorities[:2] = np.nan, np.inf
        stats = shard.set_priorities(block.ids, block.generations, priorities, 1)
    assert stats.mass == pytest.approx(shard.snapshot(0, 500)[0].masses.sum(), rel=1e-12)


def test_a_priority_for_a_row_since_overwritten_is_ignored_and_a_restore_keeps_the_rest():
    shard, twin = make_shard(4, exponent=0.5), make_shard(4, exponent=0.5)
    shard.insert(0, numbered(0, 4))
    block = shard.sample(100)
    shard.insert(1, numbered(4, 6))
    shard.set_priorities(block.ids, block.generations, np.full(100, 9, np.float32), 25)
    piece, _ = shard.snapshot(0, 4)
    assert (piece.rows[:, 0].tolist(), piece.masses.tolist()) == ([2, 3, 4, 5], [3, 3, 1, 1])
    assert twin.restore(piece).mass == 8
    assert shard.insert(2, numbered(6, 9)).mass == 5 + 1 + 5 + 5  # new rows, round the ring's end


@pytest.mark.parametrize("is_stale", [False, True], ids=["masses known", "masses out of date"])
def test_weights_undo_priorities_over_the_whole_store(is_stale):
    """Rows 0 to 99 lie in one shard with priority 9, and rows 100 to 999 in another with 1."""
    shards = {f"shard-{n}": make_shard(1000, n) for n in range(2)}
    settings = Settings(
        batch_size=1000, updates_per_call=50, priority_exponent=1, importance_exponent=1
    )
    peers = Peers({name: LocalPeer(shard) for name, shard in shards.items()})
    reader = Reader(peers, settings, np.random.default_rng(0), 2)
    reader.add_shard("shard-0", shards["shard-0"].insert(0, numbered(0, 100)))
    reader.add_shard("shard-1", shards["shard-1"].insert(1, numbered(100, 1000)))
    (_, block), _ = reader.mix(reader.request())
    sender = copy.copy(reader) if is_stale else reader
    sender.set_priorities(block, np.where(block.rows[..., 0] < 100, 9, 1).astype(np.float32))

    (device_batch, _), _ = reader.mix(reader.request())
    rows = device_batch.rows[..., 0]
    assert (rows < 100).mean() == pytest.approx(0.1 if is_stale else 0.5, abs=0.01)
    if not is_stale:  # 1 / (1,000 rows x a chance of 9 or 1 in 1,800)
        np.testing.assert_allclose(device_batch.weights, np.where(rows < 100, 0.2, 1.8), rtol=1e-5)
    assert (device_batch.weights * rows).mean() == pytest.approx(499.5, rel=0.015)
    # Both shards give new rows the highest priority that either has just seen.
    assert shards["shard-1"].insert(2, numbered(0, 1)).mass == 900 + 9
