"""The sum tree, and the shard that draws by priority with it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from headrace.replay_server.sum_tree import SumTree
from tests.replay_server.helpers import numbered, prioritised_shard


@given(capacity=st.integers(1, 3000), seed=st.integers(0, 1000))
def test_the_tree_finds_what_a_running_total_does(capacity, seed):
    rng = np.random.default_rng(seed)
    masses = np.ones(capacity)
    tree = SumTree(capacity)
    tree.fill(0, capacity, 1.0)
    for count in (0, 1, 5, capacity):
        slots = rng.permutation(capacity)[:count]
        masses[slots] = rng.integers(0, 5, len(slots))
        tree.set(slots, masses[slots])
        points = np.arange(masses.sum())
        assert (tree.find(points) == masses.cumsum().searchsorted(points, "right")).all()
        assert tree.total == masses.sum()


def test_after_100_000_updates_no_unwritten_row_is_drawn_and_the_root_is_the_sum():
    rng = np.random.default_rng(0)
    shard = prioritised_shard(1000)
    shard.insert(0, numbered(0, 500))
    for _ in range(1000):
        block = shard.sample(100)
        assert block.ids.max() < 500
        priorities = np.float32(10 ** rng.uniform(-9, 9, 100))
        priorities[:2] = np.nan, np.inf
        stats = shard.set_priorities(block.ids, block.generations, priorities, 1)
    saved, _ = shard.snapshot(0, 500)
    assert stats.mass == pytest.approx(saved.masses.sum(), rel=1e-12)


@pytest.fixture
def shard():
    """Rows 0 to 3 were drawn, then 0 and 1 were overwritten, and then all were given priority 9.

    A mass is the root of a priority, and new rows now get a priority of 25.
    """
    shard = prioritised_shard(4, exponent=0.5)
    shard.insert(0, numbered(0, 4))
    block = shard.sample(100)
    shard.insert(1, numbered(4, 6))
    shard.set_priorities(block.ids, block.generations, np.full(100, 9, np.float32), 25)
    return shard


def test_a_priority_for_a_row_since_overwritten_is_ignored(shard):
    saved, _ = shard.snapshot(0, 4)
    assert saved.rows[:, 0].tolist() == [2, 3, 4, 5]
    assert saved.masses.tolist() == [3, 3, 1, 1]


def test_a_restore_keeps_the_masses(shard):
    saved, _ = shard.snapshot(0, 4)
    assert prioritised_shard(4, exponent=0.5).restore(saved).mass == 8


def test_new_rows_get_their_priority_on_both_sides_of_the_rings_end(shard):
    assert shard.insert(2, numbered(6, 9)).mass == 5 + 1 + 5 + 5
