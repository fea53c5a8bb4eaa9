"""`headrace bench learner`: SAC on rows of Ant's shape, fed in each way and on a resident block.

It needs only JAX, flax, optax and NumPy.
"""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, replace

import jax
import numpy as np

from headrace.agents import Supplied, make_agent
from headrace.agents.networks.mlp import MlpRunner
from headrace.config import loader
from headrace.config.settings import Settings
from headrace.core import seeds
from headrace.core.messages import DeviceBatch, ShardStats
from headrace.core.peers import LocalPeer, Peers
from headrace.core.roles import LEARNER
from headrace.data_mode import data_mode
from headrace.learner.learner import Learner
from headrace.learner.updates import Updates
from headrace.replay_server.shard import Shard
from headrace.tools.bench import synthetic_rows
from headrace.tools.bench.mirror import StreamingLearner
from headrace.tools.bench.timing import calls_per_second

BATCHES = (256, 1024, 8192, 32_768)
CAPACITY = 10**6
_REPEATS = 3  # for the preset's own batch size; the others are measured once
_MIN_BLOCKS = 2
_STREAM_RATIO = 4.0  # the presets' lowest, at which the most chunks stream in for each block
_MIN_TRANSFER_SHARE = 0.05  # of a block's time: a shorter transfer is lost in the noise


@dataclass(frozen=True)
class LearnerFigures:
    """The learner's speed at one batch size. The fields are keys of the command's JSON."""

    batch_size: int
    samples_per_second: float  # fed from replay
    resident_samples_per_second: float  # on a block that stays on the device
    device_wait: float  # the share of its time spent waiting for replay, the host or a transfer
    transfer_overlap: float | None  # None if transfers are too short to tell
    mirror_samples_per_second: float  # drawn from a mirror on the device, while chunks stream in


def preset(device: str) -> Settings:
    """SAC's preset for this device, with no ratio to hold it back and no end."""
    unlimited = {"samples_per_insert": "off", "replay_capacity": CAPACITY, "steps": 10**13}
    return loader.with_preset({"env": "ant", **unlimited}, device)


def local_shard(capacity: int) -> tuple[Peers, dict[str, ShardStats]]:
    """A full shard in this process, and its stats."""
    shard = Shard(0, capacity, synthetic_rows.LAYOUT.width, np.random.default_rng(0))
    peers = Peers({"shard-0": LocalPeer(shard)})
    return peers, synthetic_rows.fill(peers, capacity)


def synthetic_learner(
    settings: Settings, peers: Peers, shards: int = 1, runner: MlpRunner | None = None
) -> Learner:
    """A real learner for synthetic rows, with no shard or actor added yet."""
    mode = data_mode(settings)
    rng = seeds.stream(settings.seed, 0, LEARNER)
    agent = make_agent(settings, synthetic_rows.SPEC, Supplied(mlp_runner=runner))
    devices = jax.local_devices()
    updates = Updates(agent, synthetic_rows.LAYOUT, mode.block_spec, devices, seeds.keys(rng))
    ledger, reader = mode.ledger_and_reader(0, settings.steps, peers, shards, rng)
    return Learner(settings, agent, updates, ledger, reader, peers, time.time())


def _seconds_per_block(finish_one: Callable[[], object], seconds: float) -> float:
    return 1 / calls_per_second(finish_one, seconds, _MIN_BLOCKS)


class Trial:
    """Times a real learner on filled shards. Each measurement runs for about `seconds`."""

    def __init__(
        self,
        settings: Settings,
        peers: Peers,
        shard_stats: dict[str, ShardStats],
        runner: MlpRunner | None = None,
    ) -> None:
        self.learner = synthetic_learner(settings, peers, len(shard_stats), runner)
        for shard, stats in shard_stats.items():
            self.learner.add_shard(shard, stats)
        self._settings = settings
        self._shards = peers
        self._updates = self.learner.updates
        self._prefetched_blocks = settings.prefetch * len(shard_stats)
        rows = synthetic_rows.rows(settings.block_rows)
        batches = rows.reshape(settings.updates_per_call, settings.batch_size, -1)
        self._host_block = DeviceBatch(batches)

    def fed(self, seconds: float) -> float:
        """The seconds that a block takes when it comes from replay, as in a run."""
        for _ in range(1 + self._prefetched_blocks):  # these were fetched before the timing
            self._train_one_block()
        return _seconds_per_block(self._train_one_block, seconds)

    def resident(self, seconds: float) -> float:
        """The seconds that a block takes when it is already on the device."""
        on_device = self._transfer()
        return self._time_pipelined(lambda: on_device, seconds)

    def streaming(self, ratio: float = _STREAM_RATIO) -> StreamingLearner:
        """A second learner, with the same compiled update and shards, that draws from a mirror."""
        return StreamingLearner(self._settings, self._updates, self._shards, ratio)

    def mirrored(self, streaming: StreamingLearner, seconds: float) -> float:
        """The seconds that a block takes when it is drawn from the mirror."""
        streaming.train_one_block()  # this one was queued before the timing
        return _seconds_per_block(streaming.train_one_block, seconds)

    def overlap(self, resident: float, seconds: float) -> float | None:
        """The share of a block's transfer that is hidden behind the updates of the one before."""
        transfer = _seconds_per_block(lambda: jax.block_until_ready(self._transfer()), seconds / 4)
        if transfer < _MIN_TRANSFER_SHARE * resident:
            return None
        hidden = resident + transfer - self._time_pipelined(self._transfer, seconds)
        return min(1.0, max(0.0, hidden / min(resident, transfer)))

    def figures(self, repeats: int, seconds: float) -> LearnerFigures:
        """Take every measurement. The speeds are medians over `repeats` alternating turns."""
        fed_times = []
        resident_times = []
        mirrored_times = []
        with closing(self.streaming()) as streaming:
            for _ in range(repeats):
                fed_times.append(self.fed(seconds))
                resident_times.append(self.resident(seconds))
                mirrored_times.append(self.mirrored(streaming, seconds))
        mirrored = statistics.median(mirrored_times)
        fed = statistics.median(fed_times)
        resident = statistics.median(resident_times)
        return LearnerFigures(
            batch_size=self._settings.batch_size,
            samples_per_second=self._settings.block_samples / fed,
            resident_samples_per_second=self._settings.block_samples / resident,
            device_wait=max(0.0, 1 - resident / fed),
            transfer_overlap=self.overlap(resident, seconds),
            mirror_samples_per_second=self._settings.block_samples / mirrored,
        )

    def close(self) -> None:
        self.learner.finish()
        self.learner.step()

    def _train_one_block(self) -> None:
        goal = self.learner.work_count + 1
        while self.learner.work_count < goal:
            self.learner.step()

    def _transfer(self) -> DeviceBatch:
        return self._updates.put(self._host_block)

    def _time_pipelined(self, next_block: Callable[[], DeviceBatch], seconds: float) -> float:
        """The seconds that a block takes when each is queued behind the one that is running."""
        queued = [self._updates.start(next_block(), 0)]

        def finish_one() -> None:
            queued.append(self._updates.start(next_block(), 0))
            jax.block_until_ready(queued.pop(0))

        finish_one()
        per_block = _seconds_per_block(finish_one, seconds)
        jax.block_until_ready(queued)
        return per_block


def sweep(
    settings: Settings,
    batches: tuple[int, ...] = BATCHES,
    seconds: float = 1.0,
    runner: MlpRunner | None = None,
) -> Iterator[LearnerFigures]:
    """Measure the batch size of `settings`, and then the others in blocks of the same size."""
    peers, shard_stats = local_shard(settings.replay_capacity)
    for size in dict.fromkeys((settings.batch_size, *batches)):
        updates_per_call = max(1, settings.block_rows // size)
        resized = replace(settings, batch_size=size, updates_per_call=updates_per_call)
        repeats = _REPEATS if size == settings.batch_size else 1
        with closing(Trial(resized, peers, shard_stats, runner)) as trial:
            yield trial.figures(repeats, seconds)


def show(
    as_json: bool,
    batches: tuple[int, ...] = BATCHES,
    seconds: float = 1.0,
    runner: MlpRunner | None = None,
) -> None:
    """Run the sweep on JAX's default device, and print it as a table or as one JSON object."""
    device = "cpu" if jax.default_backend() == "cpu" else "gpu"
    measured = sweep(preset(device), batches, seconds, runner)
    if as_json:
        rows = [asdict(figures) for figures in measured]
        by_size = sorted(rows, key=lambda row: row["batch_size"])
        print(json.dumps({"device": device, **rows[0], "batches": by_size}))
        return
    kinds = ", ".join(each.device_kind for each in jax.local_devices())
    print(f"SAC's {device} preset on {kinds}, with its own batch first")
    print(
        "  batch    samples/s     resident  device waits  transfer overlap       mirror", flush=True
    )
    for figures in measured:
        print(_table_row(figures), flush=True)


def _table_row(figures: LearnerFigures) -> str:
    overlap = "-" if figures.transfer_overlap is None else f"{figures.transfer_overlap:.0%}"
    return (
        f"{figures.batch_size:>7,} {figures.samples_per_second:>12,.0f} "
        f"{figures.resident_samples_per_second:>12,.0f} {figures.device_wait:>13.1%} {overlap:>17} "
        f"{figures.mirror_samples_per_second:>12,.0f}"
    )
