"""`headrace bench replay`: rows a second into and out of shards on Ray, as a run moves them."""

import itertools
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from headrace.config.settings import Settings
from headrace.core.messages import ChunkReport, Lease, ShardStats
from headrace.core.peers import Peers
from headrace.launch.runtime.ray.lone_shards import lone_shards
from headrace.learner.ledger import Ledger
from headrace.learner.prefetch import Prefetcher
from headrace.replay_server.reader import Reader
from headrace.replay_server.writer import Writer
from headrace.tools.bench import synthetic_rows

SETTINGS = Settings(  # chunks and blocks as in SAC's GPU preset
    envs_per_actor=512, batch_size=8192, updates_per_call=8, samples_per_insert="off"
)
_TURNS = 3
_PATIENCE_SECONDS = 60.0
_leases = itertools.count()  # a shard drops a chunk whose lease it has seen


def _rate(move: Callable[[], int], seconds: float, unmeasured: int) -> float:
    """`move` gives the rows that it has moved. The first `unmeasured` only fill the pipeline."""
    rows, start = -unmeasured, time.perf_counter()
    while rows < 0:
        rows += move()
        if time.perf_counter() > start + _PATIENCE_SECONDS:
            raise TimeoutError("the shards do not answer")
    rows, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        rows += move()
    return rows / elapsed


def inserted(settings: Settings, peers: Peers, seconds: float) -> float:
    """Rows stored a second, from one actor's writer."""
    answered, chunk = threading.Event(), synthetic_rows.rows(settings.chunk_rows)
    writer = Writer(peers, on_reply=answered.set)

    def move() -> int:
        while not writer.full:
            writer.send(ChunkReport(Lease(0, next(_leases)), "", 0, 0, 0, 0, 0, {}), chunk)
        answered.wait(0.1)
        answered.clear()
        return sum(chunk_report.rows for chunk_report in writer.settled())

    return _rate(move, seconds, 2 * len(chunk))


def sampled(
    settings: Settings, peers: Peers, shard_stats: dict[str, ShardStats], seconds: float
) -> float:
    """Rows a second through the prefetcher, to a consumer that only touches each block."""
    reader = Reader(peers, settings, np.random.default_rng(0), len(shard_stats))
    ledger = Ledger(settings, 0)
    for shard, stats in shard_stats.items():
        reader.add_shard(shard, stats)
        ledger.add_shard(shard, stats.rows)
    prefetcher = Prefetcher(
        settings, reader, ledger, lambda device_batch: device_batch, threaded=True
    )

    def move() -> int:
        staged = prefetcher.take(0.1)
        return 0 if staged is None else staged.device_batch.rows[..., -1].size

    try:
        return _rate(move, seconds, prefetcher.capacity_samples)
    finally:
        prefetcher.loop.stop()


class FilledShards:
    """Shards that are full of synthetic rows, and the rates at which rows go in and out."""

    def __init__(self, peers: Peers, capacity: int) -> None:
        self.peers = peers
        self.stats = synthetic_rows.fill(peers, capacity)

    def insert_rate(self, settings: Settings, seconds: float) -> float:
        return inserted(settings, self.peers, seconds)

    def sample_rate(self, settings: Settings, seconds: float) -> float:
        return sampled(settings, self.peers, self.stats, seconds)


@contextmanager
def shards_on_ray(settings: Settings, count: int = 1) -> Iterator[FilledShards]:
    """Start `count` shards on a private Ray, and fill them."""
    with lone_shards(settings, synthetic_rows.SPEC, count) as peers:
        yield FilledShards(peers, settings.replay_capacity)


def bench_replay(seconds: float = 1.5) -> dict[str, Any]:
    s = SETTINGS
    with lone_shards(s, synthetic_rows.SPEC, 1) as peers:
        shard_stats = synthetic_rows.fill(peers, s.replay_capacity)
        turns = [
            (inserted(s, peers, seconds), sampled(s, peers, shard_stats, seconds))
            for _ in range(_TURNS)
        ]
    inserts, samples = map(statistics.median, zip(*turns, strict=True))
    return {
        "insert_rows_per_second": inserts,
        "sample_rows_per_second": samples,
        "row_bytes": synthetic_rows.LAYOUT.row_bytes,
        "chunk_rows": s.chunk_rows,
        "block_rows": s.block_rows,
    }
