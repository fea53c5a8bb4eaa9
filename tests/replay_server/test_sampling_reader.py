"""Sampling over several shards, as if they were one buffer."""

import copy

import numpy as np
import pytest

from headrace.config.settings import Settings
from headrace.core.messages import SampledRows
from headrace.replay_server.sampling_reader import SamplingReader
from headrace.replay_server.shard import SLOT_BITS
from tests.replay_server.helpers import numbered, peers_of, prioritised_shard, uniform_shard


def reader_of(shards, settings):
    """Rows 0 to 99 go into the first shard, and rows 100 to 999 into the second."""
    reader = SamplingReader(peers_of(shards), settings, np.random.default_rng(0), len(shards))
    reader.add_shard("shard-0", shards[0].insert(0, numbered(0, 100)))
    reader.add_shard("shard-1", shards[1].insert(1, numbered(100, 1000)))
    return reader


def test_sampling_is_uniform_however_unevenly_shards_are_filled():
    shards = [uniform_shard(1000, n) for n in range(3)]  # the third stays empty
    reader = reader_of(shards, Settings(batch_size=50_000, updates_per_call=1))
    fetched = reader.assemble(reader.request())
    batches = [SampledRows(*(array[0] for array in block.source)) for block in fetched]
    assert [len(batch.rows) for batch in batches] == [50_000] * 3
    for batch in batches:
        assert (batch.rows[:5000, 0] < 100).mean() == pytest.approx(0.1, abs=0.015)
        assert ((batch.ids >> SLOT_BITS == 0) == (batch.rows[:, 0] < 100)).all()
        np.testing.assert_allclose(batch.probabilities, 0.001, rtol=1e-6)
    counts = np.bincount(np.concatenate([batch.rows[:, 0] for batch in batches]).astype(int))
    chi_squared = ((counts - 150) ** 2 / 150).sum()  # mean 999, standard deviation 45
    assert 850 < chi_squared < 1150


def test_stats_that_come_late_or_from_a_replaced_shard_are_ignored():
    shards = [uniform_shard(2000, n) for n in range(2)]
    reader = reader_of(shards, Settings())
    older = reader.shard_stats["shard-1"]
    newer = shards[1].insert(2, numbered(1000, 1500))
    reader.update_stats("shard-1", 0, newer)
    reader.update_stats("shard-1", 0, older)
    reader.update_stats("shard-1", 7, older._replace(sequence=99))
    assert reader.shard_stats["shard-1"] == newer


@pytest.mark.parametrize("is_stale", [False, True], ids=["masses known", "masses out of date"])
def test_weights_undo_priorities_over_all_the_shards(is_stale):
    """The first shard's 100 rows get priority 9, and the second's 900 get 1."""
    shards = [prioritised_shard(1000, n) for n in range(2)]
    settings = Settings(
        batch_size=1000, updates_per_call=50, priority_exponent=1, importance_exponent=1
    )
    reader = reader_of(shards, settings)
    block = reader.assemble(reader.request())[0].source
    sender = copy.copy(reader) if is_stale else reader  # only the sender hears of the new masses
    sender.set_priorities(block, np.where(block.rows[..., 0] < 100, 9, 1).astype(np.float32))

    device_batch = reader.assemble(reader.request())[0].device_batch
    rows = device_batch.rows[..., 0]
    assert (rows < 100).mean() == pytest.approx(0.1 if is_stale else 0.5, abs=0.01)
    if not is_stale:  # 1 / (1,000 rows x a chance of 9 or 1 in 1,800)
        np.testing.assert_allclose(device_batch.weights, np.where(rows < 100, 0.2, 1.8), rtol=1e-5)
    assert (device_batch.weights * rows).mean() == pytest.approx(499.5, rel=0.015)
    # Both shards give new rows the highest priority that either has just seen.
    assert shards[1].insert(2, numbered(0, 1)).mass == 900 + 9
