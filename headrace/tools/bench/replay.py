"""`headrace bench replay`: rows a second into and out of shards on Ray, as a run moves them."""

import itertools
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from headrace.config.settings import DataSettings, Settings
from headrace.core.messages import ChunkReport, Lease
from headrace.core.peers import Peers
from headrace.data_mode import data_mode
from headrace.envs.api import EngineKind
from headrace.envs.engines.engine import Engine
from headrace.launch.plan import EnvInfo, Placement, Plan
from headrace.launch.prepare.resources.memory import object_store_bytes
from headrace.launch.runtime.ray.lone_shards import run_shards
from headrace.learner.prefetch import Prefetcher
from headrace.replay_server.writer import MAX_IN_FLIGHT, Writer
from headrace.tools.bench import synthetic_rows
from headrace.tools.bench.timing import units_per_second

SETTINGS = Settings(  # chunks of 8,192 rows and blocks of 65,536, as a GPU's run may have
    envs_per_actor=512,
    chunk_steps=16,
    batch_size=8192,
    updates_per_call=8,
    samples_per_insert="off",
)
_REPEATS = 3
_WAIT_SECONDS = 0.1
_TIMEOUT_SECONDS = 60.0

Move = Callable[[], int]  # moves some rows, and says how many
Timer = Callable[[Move, float, int], float]  # as `steady_rate`


@dataclass(frozen=True)
class ReplayFigures:
    """The result of `bench replay`. The fields are the keys of its JSON."""

    insert_rows_per_second: float
    sample_rows_per_second: float
    row_bytes: int
    chunk_rows: int
    block_rows: int


def steady_rate(move: Move, seconds: float, pipeline_rows: int) -> float:
    """Rows moved a second, leaving out the first `pipeline_rows`, which only fill the pipeline."""
    deadline = time.perf_counter() + _TIMEOUT_SECONDS
    moved = 0
    while moved < pipeline_rows:
        moved += move()
        if time.perf_counter() > deadline:
            raise TimeoutError("the shards do not answer")
    return units_per_second(move, seconds)


class FilledShards:
    """Fills shards with synthetic rows, and measures the rates at which rows go in and out.

    `replied` must be set whenever a shard answers a call.
    """

    def __init__(
        self, peers: Peers, capacity: int, replied: threading.Event, timer: Timer = steady_rate
    ) -> None:
        self.peers = peers
        self.stats = synthetic_rows.fill(peers, capacity)
        self._replied = replied
        self._timer = timer
        self._lease_numbers = itertools.count()  # a shard drops a chunk whose lease it has seen

    def insert_rate(self, settings: DataSettings, seconds: float) -> float:
        """Rows stored a second, from one actor's writer."""
        chunk = synthetic_rows.rows(settings.chunk_rows)
        writer = Writer(self.peers)

        def move() -> int:
            while not writer.is_full:
                lease = Lease(0, next(self._lease_numbers))
                writer.send(ChunkReport(lease, "", 0, 0, 0, 0, 0, {}), chunk)
            self._replied.wait(_WAIT_SECONDS)
            self._replied.clear()
            return sum(report.rows for report in writer.completed())

        return self._timer(move, seconds, MAX_IN_FLIGHT * len(chunk))

    def sample_rate(self, settings: DataSettings, seconds: float) -> float:
        """Rows a second through the prefetcher, to a consumer that reads one word of each."""
        rng = np.random.default_rng(0)
        mode = data_mode(settings)
        ledger, reader = mode.ledger_and_reader(0, None, self.peers, len(self.stats), rng)
        for shard, stats in self.stats.items():
            reader.add_shard(shard, stats)
            ledger.add_shard(shard, stats.rows)
        prefetcher = Prefetcher(settings, reader, ledger, lambda batch: batch, threaded=True)

        def move() -> int:
            fetched = prefetcher.take(_WAIT_SECONDS)
            if fetched is None:
                return 0
            return fetched.device_batch.rows[..., -1].copy().size

        try:
            return self._timer(move, seconds, prefetcher.capacity_samples)
        finally:
            prefetcher.stop()


def _plan_for_shards(settings: Settings, count: int) -> Plan:
    """Ray's object store is sized as for a run with these settings. Shards read no engine."""
    env_info = EnvInfo(synthetic_rows.SPEC, synthetic_rows.LAYOUT, 0, 0, 1, 1, {}, False)
    store_bytes = object_store_bytes(settings, env_info, 1, count)
    placement = Placement(1, count, "cpu", 1, store_bytes)
    return Plan(settings, env_info, placement, Engine(EngineKind.GYMNASIUM), 0, 0, 0)


@contextmanager
def shards_on_ray(settings: Settings, count: int = 1) -> Iterator[FilledShards]:
    """Start `count` shards on a private Ray, and fill them."""
    replied = threading.Event()
    with run_shards(_plan_for_shards(settings, count), on_reply=replied.set) as peers:
        yield FilledShards(peers, settings.replay_capacity, replied)


def bench_replay(seconds: float = 1.5) -> ReplayFigures:
    """Measure one shard, and give the medians of a few turns of `seconds` in each direction."""
    insert_rates = []
    sample_rates = []
    with shards_on_ray(SETTINGS) as shards:
        for _ in range(_REPEATS):
            insert_rates.append(shards.insert_rate(SETTINGS, seconds))
            sample_rates.append(shards.sample_rate(SETTINGS, seconds))
    return ReplayFigures(
        insert_rows_per_second=statistics.median(insert_rates),
        sample_rows_per_second=statistics.median(sample_rates),
        row_bytes=synthetic_rows.LAYOUT.row_bytes,
        chunk_rows=SETTINGS.chunk_rows,
        block_rows=SETTINGS.block_rows,
    )
