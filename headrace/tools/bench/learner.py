"""`headrace bench learner`: SAC on rows of Ant's shape, fed from replay and on a resident block.

`python -m headrace.tools.bench_learner` is the same, and needs only JAX, flax, optax and NumPy.
"""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from headrace.agents import make_agent
from headrace.config import loader
from headrace.config.settings import Settings
from headrace.core.messages import DeviceBatch, ShardStats
from headrace.core.peers import LocalPeer, Peers
from headrace.learner.learner import Learner
from headrace.replay_server.shard import Shard
from headrace.tools.bench import synthetic_rows

BATCHES = (256, 1024, 8192, 32_768)
CAPACITY = 10**6
_LEAST_BLOCKS = 2
_TELLING_SHARE = 0.05  # of a block's time: a shorter transfer is lost in the noise


def preset(device: str) -> Settings:
    """SAC's, with no ratio to hold it back and no end."""
    free = {"samples_per_insert": "off", "replay_capacity": CAPACITY, "steps": 10**13}
    return loader.with_preset({"env": "ant", **free}, device)


def _seconds_a_block(finish_one: Callable[[], object], seconds: float) -> float:
    blocks, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds or blocks < _LEAST_BLOCKS:
        finish_one()
        blocks += 1
    return elapsed / blocks


def synthetic_learner(settings: Settings, peers: Peers, shards: int = 1) -> Learner:
    """A real learner for rows of `synthetic_rows`, with no shard or actor added yet."""
    agent = make_agent(settings, synthetic_rows.SPEC)
    devices = jax.local_devices()
    return Learner(settings, agent, synthetic_rows.LAYOUT, peers, devices, 0, time.time(), shards)


class Trial:
    """A real learner on filled shards. Each method gives the seconds that a block takes."""

    def __init__(
        self, settings: Settings, peers: Peers, shard_stats: dict[str, ShardStats]
    ) -> None:
        self._settings, agent = settings, make_agent(settings, synthetic_rows.SPEC)
        parts = settings, agent, synthetic_rows.LAYOUT, peers, jax.local_devices()
        self.learner = Learner(*parts, incarnation=0, started=time.time(), shards=len(shard_stats))
        for shard, stats in shard_stats.items():
            self.learner.add_shard(shard, stats)
        self._prefetched = settings.prefetch * len(shard_stats)
        rows = synthetic_rows.rows(settings.block_rows)
        self._feed = DeviceBatch(rows.reshape(settings.updates_per_call, settings.batch_size, -1))

    def _learn_one(self) -> None:
        goal = self.learner.done + 1
        while self.learner.done < goal:
            self.learner.step()

    def fed(self, seconds: float) -> float:
        for _ in range(1 + self._prefetched):  # these were fetched before the clock started
            self._learn_one()
        return _seconds_a_block(self._learn_one, seconds)

    def _one_ahead(self, device_batch: Callable[[], DeviceBatch], seconds: float) -> float:
        updates = self.learner.updates
        queued = [updates.start(device_batch(), 0)]

        def finish_one() -> None:
            queued.append(updates.start(device_batch(), 0))
            jax.block_until_ready(queued.pop(0))

        finish_one()
        taken = _seconds_a_block(finish_one, seconds)
        jax.block_until_ready(queued)
        return taken

    def resident(self, seconds: float) -> float:
        device_batch = self.learner.updates.put(self._feed)
        return self._one_ahead(lambda: device_batch, seconds)

    def overlap(self, resident: float, seconds: float) -> float | None:
        """The share of a block's transfer that is hidden behind the updates of the one before."""

        def put() -> DeviceBatch:
            return self.learner.updates.put(self._feed)

        transfer = _seconds_a_block(lambda: jax.block_until_ready(put()), seconds / 4)
        if transfer < _TELLING_SHARE * resident:
            return None
        hidden = resident + transfer - self._one_ahead(put, seconds)
        return min(1.0, max(0.0, hidden / min(resident, transfer)))

    def figures(self, turns: int, seconds: float) -> dict[str, Any]:
        """Medians over turns."""
        each = [(self.fed(seconds), self.resident(seconds)) for _ in range(turns)]
        fed, resident = map(statistics.median, zip(*each, strict=True))
        return {
            "batch_size": self._settings.batch_size,
            "samples_per_second": self._settings.block_samples / fed,
            "resident_samples_per_second": self._settings.block_samples / resident,
            "device_wait": max(0.0, 1 - resident / fed),  # for replay, the host or a transfer
            "transfer_overlap": self.overlap(resident, seconds),
        }

    def close(self) -> None:
        self.learner.finish()
        self.learner.step()


def local_shard(capacity: int) -> tuple[Peers, dict[str, ShardStats]]:
    shard = Shard(0, capacity, synthetic_rows.LAYOUT.width, np.random.default_rng(0))
    peers = Peers({"shard-0": LocalPeer(shard)})
    return peers, synthetic_rows.fill(peers, capacity)


def sweep(
    settings: Settings, batches: tuple[int, ...] = BATCHES, seconds: float = 1.0
) -> Iterator[dict[str, Any]]:
    """The figures for the batch of `settings`, then for the others in blocks of the same size."""
    replay = local_shard(settings.replay_capacity)
    for size in dict.fromkeys((settings.batch_size, *batches)):
        calls = max(1, settings.block_rows // size)
        trial = Trial(replace(settings, batch_size=size, updates_per_call=calls), *replay)
        try:
            yield trial.figures(3 if size == settings.batch_size else 1, seconds)
        finally:
            trial.close()


def _row(figures: dict[str, Any]) -> str:
    overlap = figures["transfer_overlap"]
    return (
        f"{figures['batch_size']:>7,} {figures['samples_per_second']:>12,.0f} "
        f"{figures['resident_samples_per_second']:>12,.0f} {figures['device_wait']:>13.1%} "
        f"{'-' if overlap is None else f'{overlap:.0%}':>17}"
    )


def show(as_json: bool) -> None:
    device = "cpu" if jax.default_backend() == "cpu" else "gpu"
    kinds, rows = [each.device_kind for each in jax.local_devices()], sweep(preset(device))
    if as_json:
        first, *others = rows
        batches = sorted([first, *others], key=lambda row: row["batch_size"])
        print(json.dumps({"device": device, **first, "batches": batches}))
        return
    print(f"SAC's {device} preset on {', '.join(kinds)}, with its own batch first")
    print("  batch    samples/s     resident  device waits  transfer overlap", flush=True)
    for row in rows:
        print(_row(row), flush=True)
