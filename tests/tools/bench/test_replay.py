import json
from dataclasses import replace

import numpy as np
import pytest

from headrace.core.peers import LocalPeer, Peers
from headrace.replay_server.shard import Shard
from headrace.tools.bench import replay, synthetic_rows
from tests.running import HEADRACE, started

SMALL = replace(replay.SETTINGS, envs_per_actor=4, batch_size=32, warmup_steps=1)


@pytest.fixture
def shards():
    rng = np.random.default_rng(0)
    shards = {f"shard-{n}": Shard(n, 500, synthetic_rows.LAYOUT.width, rng) for n in range(2)}
    return list(shards.values()), Peers({name: LocalPeer(x) for name, x in shards.items()})


@pytest.fixture
def counted(monkeypatch):
    """In place of a rate, the rows of 50 moves."""
    monkeypatch.setattr(replay, "_rate", lambda move, *_: sum(move() for _ in range(50)))


def test_only_rows_that_are_stored_count_as_inserted(shards, counted):
    rows = sum(replay.inserted(SMALL, shards[1], 0) for _ in range(2))
    assert rows == sum(shard.status().stats.written for shard in shards[0]) == 200 * 64


def test_the_prefetcher_keeps_up_with_a_consumer_that_does_no_work_and_stays_bounded(
    shards, counted
):
    shard_stats = synthetic_rows.fill(shards[1], 1000)
    assert [stats.rows for stats in shard_stats.values()] == [500, 500]
    before = shards[0][0].done
    blocks = replay.sampled(SMALL, shards[1], shard_stats, 0) / SMALL.block_rows
    fetched = 2 * (shards[0][0].done - before)  # a draw is a block for each shard
    assert 0 < blocks <= fetched <= blocks + 2 * SMALL.prefetch


@pytest.mark.slow
def test_the_command_prints_one_json_object_and_leaves_no_process():
    with started([*HEADRACE, "bench", "replay", "--json"]) as job:
        stdout, stderr = job.finish()
        assert (stderr, job.processes()) == ("", [])
    result = json.loads(stdout)
    assert min(result["insert_rows_per_second"], result["sample_rows_per_second"]) > 0
