"""`bench replay` counts only the rows that really move."""

import json
import threading
from dataclasses import replace

import numpy as np
import pytest

from headrace.replay_server.shard import Shard
from headrace.tools.bench import replay, synthetic_rows
from tests.replay_server.helpers import peers_of
from tests.running import HEADRACE, started
from tests.surface import assert_as_released

SMALL = replace(replay.SETTINGS, envs_per_actor=4, chunk_steps=16, batch_size=32, warmup_steps=1)


class AlwaysSet(threading.Event):
    """A shard in this process has replied by the time that a call returns."""

    def wait(self, timeout=None):
        return True


def rows_of_50_moves(move, seconds, pipeline_rows):
    """A timer that gives a count in place of a rate."""
    return sum(move() for _ in range(50))


@pytest.fixture
def shards():
    rng = np.random.default_rng(0)
    return [Shard(n, 500, synthetic_rows.LAYOUT.width, rng) for n in range(2)]


@pytest.fixture
def bench(shards):
    return replay.FilledShards(peers_of(shards), 1000, AlwaysSet(), rows_of_50_moves)


def rows_written(shards):
    return sum(shard.status().stats.written for shard in shards)


def test_the_shards_start_full(bench):
    assert [stats.rows for stats in bench.stats.values()] == [500, 500]


def test_only_rows_that_are_stored_count_as_inserted(shards, bench):
    before = rows_written(shards)
    counted = sum(bench.insert_rate(SMALL, 0) for _ in range(2))
    assert counted == rows_written(shards) - before == 200 * 64


def test_the_prefetcher_keeps_up_with_a_quick_consumer_and_stays_bounded(shards, bench):
    before = shards[0].work_count
    blocks = bench.sample_rate(SMALL, 0) / SMALL.block_rows
    fetched = 2 * (shards[0].work_count - before)  # a draw is a block for each shard
    assert 0 < blocks <= fetched <= blocks + 2 * SMALL.prefetch


@pytest.mark.slow
def test_the_command_prints_one_json_object_and_leaves_no_process():
    with started([*HEADRACE, "bench", "replay", "--json"]) as job:
        stdout, stderr = job.finish()
        assert (stderr, job.processes()) == ("", [])
    result = json.loads(stdout)
    assert_as_released("bench-replay", result)
    assert min(result["insert_rows_per_second"], result["sample_rows_per_second"]) > 0
