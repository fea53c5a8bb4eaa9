"""The learner role: trains on prefetched blocks, and hands out weights and leases."""

import threading
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from headrace.agents.parts.state import named_arrays
from headrace.config.settings import Settings
from headrace.core import seeds
from headrace.core.agent import Agent
from headrace.core.errors import RunFailed
from headrace.core.messages import (
    NETWORKS,
    OPTIMISERS,
    Checkpoint,
    ChunkReport,
    ShardStats,
    Weights,
)
from headrace.core.peers import Peers
from headrace.core.roles import LEARNER, LearnerRole
from headrace.core.specs import RowLayout
from headrace.core.status import LearnerStatus, Totals
from headrace.learner.lag_ledger import LagLedger
from headrace.learner.ledger import Ledger
from headrace.learner.prefetch import Prefetcher, Staged
from headrace.learner.updates import Result, Updates, named
from headrace.replay_server.reader import QueueReader, Reader
from headrace.system.stopwatch import Stopwatch

_WAIT_SECONDS = 0.02
_HOPELESS_UPDATES = 100


class Learner(LearnerRole):
    """`started` is the moment, by `time.time()`, from which `seconds` counts."""

    def __init__(
        self,
        settings: Settings,
        agent: Agent,
        layout: RowLayout,
        peers: Peers,
        devices: Sequence[Any],
        incarnation: int,
        started: float,
        shards: int = 1,
    ) -> None:
        self._settings, self._agent, self._peers = settings, agent, peers
        self._incarnation, self._started = incarnation, started
        self._overlaps, self._device_count = not settings.in_process, len(devices)
        rng = seeds.stream(settings.seed, incarnation, LEARNER)
        self.updates = Updates(agent, layout, settings, devices, seeds.keys(rng))
        self._ledger: Ledger
        self._reader: Reader | QueueReader
        self._sampler: Reader | None = None
        if agent.reads == "trajectories":
            self._ledger = line = LagLedger(settings, incarnation)
            self._reader = QueueReader(peers, settings, rng, line.drawn_chunks)
        else:
            self._ledger = Ledger(settings, incarnation)
            self._reader = self._sampler = Reader(peers, settings, rng, shards)
        self._prefetcher = Prefetcher(
            settings, self._reader, self._ledger, self.updates.put, self._overlaps
        )
        self._sent: dict[str, int] = {}  # the version that each actor has
        self._running: tuple[Result, Staged, bool] | None = None
        self._metrics: dict[str, float] = {}
        self._first_update_at: float | None = None
        self._finished = False
        self._skipped_in_a_row = self.done = 0
        self._handing_out = threading.Lock()
        self._clock = Stopwatch("starting")
        self._publish(self.updates.current())

    def step(self) -> bool:
        """Queue one block behind the one that is running, so that the device never idles."""
        if self._ledger.finished:
            self._retire()
            self._prefetcher.loop.stop()
            self._clock.switch("finished")
            self._finished = True
            return False
        self._hand_out()
        staged = self._prefetcher.take(0 if self._running else _WAIT_SECONDS)
        if staged is None:
            self._retire()
            if self._first_update_at:
                self._clock.switch("replay" if self._prefetcher.waiting_on_replay else "actors")
            return self._overlaps  # `take` has done the waiting
        self._clock.switch("work")
        queued = (
            self.updates.start(staged.device_batch, self._progress()),
            staged,
            self.updates.is_careful,
        )
        self._retire()
        self._running = queued
        if not self._overlaps:
            self._retire()
            self._clock.switch("actors")
        return True

    def _progress(self) -> float:
        """By what has been learned from: the actors are ahead, and may have finished."""
        s = self._settings
        steps = self._ledger.totals.samples / s.ratio if s.ratio else self._weights.env_steps
        by_steps = steps / s.steps if s.steps else 0.0
        by_time = (time.time() - self._started) / s.seconds if s.seconds else 0.0
        return min(1.0, max(by_steps, by_time))

    def _retire(self) -> None:
        """Wait for the running block, and publish its weights."""
        if self._running is None:
            return
        (queued, (device_batch, block), was_careful), self._running = self._running, None
        if not (was_careful or np.asarray(queued.made).all()):
            self.done = 0  # how long its work takes is not known until this has compiled
            with self._clock.during("starting"):
                self.updates.be_careful()
            queued = self.updates.start(device_batch, self._progress())
        result = jax.device_get(queued._replace(carry=None))._replace(carry=queued.carry)
        made = np.flatnonzero(result.made)
        skipped = len(result.made) - len(made)
        if made.size:
            self._metrics = {name: float(value) for name, value in result.metrics.items()}
            self._skipped_in_a_row = len(result.made) - 1 - int(made[-1])
        else:
            self._skipped_in_a_row += skipped
        if self._skipped_in_a_row >= _HOPELESS_UPDATES:
            raise RunFailed(
                f"learning diverged: {self._skipped_in_a_row} updates in a row gave numbers that "
                "are not finite. Resume with a lower --learning-rate."
            )
        # Finite weights whose next update was not may be past saving, so the earlier ones stand.
        sound = self._sound if self._skipped_in_a_row else result
        self._publish(sound, self._settings.block_samples, skipped)
        self._hand_out()
        if self._sampler and block and result.priorities is not None:
            self._sampler.set_priorities(block, result.priorities)
        self._first_update_at = self._first_update_at or time.time()
        self.done += 1

    def _publish(self, result: Result, samples: int = 0, skipped: int = 0) -> None:
        with self._handing_out:  # a lease that these samples free must go with these weights
            self._ledger.consume(samples, skipped)
            totals = self._ledger.totals
            version = totals.samples // self._settings.batch_size
            self._weights = Weights(self._incarnation, version, totals.env_steps, result.params)
            self._sound: Result = result
            self._shared: Any = None

    def _hand_out(self) -> None:
        """An actor gets the newest weights when it gets work, and nobody waits for a reply."""
        with self._handing_out:
            version, room = self._weights.version, self._prefetcher.capacity_samples
            for actor, lease in self._ledger.grant(room, time.monotonic()):
                if self._sent.get(actor) != version:
                    self._sent[actor] = version
                    self._peers.actor(actor).set_weights(self._shared_weights())
                self._peers.actor(actor).grant(lease)

    def _shared_weights(self) -> Any:
        if self._shared is None:
            arrays = self._agent.exploring(self._weights.params)
            size = sum(array.nbytes for array in arrays.values())
            self._shared = self._peers.share(self._weights._replace(params=arrays), size)
        return self._shared

    def add_actor(self, actor: str) -> None:
        """Give leases to this actor from now on."""
        with self._handing_out:
            self._sent.pop(actor, None)
            self._ledger.add_actor(actor)

    def remove_actor(self, actor: str) -> None:
        self._ledger.remove_actor(actor)

    def add_shard(self, shard: str, stats: ShardStats | None) -> None:
        """Use this shard from now on. A queue has no level."""
        if self._sampler and stats:
            self._sampler.add_shard(shard, stats)
        self._ledger.add_shard(shard, stats.rows if stats else 0)

    def remove_shard(self, shard: str) -> None:
        self._ledger.remove_shard(shard)
        if self._sampler:
            self._sampler.remove_shard(shard)

    def report(self, chunk_report: ChunkReport) -> None:
        if chunk_report.lease.incarnation != self._incarnation or self._finished:
            return
        if self._peers.incarnation(chunk_report.shard) != chunk_report.shard_incarnation:
            chunk_report = chunk_report.lost()
        if self._sampler and chunk_report.stats:
            self._sampler.note(
                chunk_report.shard, chunk_report.shard_incarnation, chunk_report.stats
            )
        self._ledger.settle(chunk_report, self._weights.version)
        self._prefetcher.loop.wake()
        self._hand_out()

    def finish(self) -> None:
        """Stop after the running block."""
        self._ledger.close()

    def snapshot(self) -> Checkpoint:
        """Copied from the outputs of a call that is over, so learning does not wait for it."""
        with self._handing_out:
            version, result, totals = self._weights.version, self._sound, self._ledger.snapshot()
        rest = {name: np.array(array) for name, array in named(result.carry).items()}
        names = named_arrays(self._agent.networks(result.carry[0]))
        networks = {name: rest.pop(name) for name in names}
        policy = self._agent.policy(result.params)
        parts = {NETWORKS: networks, OPTIMISERS: rest}
        return Checkpoint(policy, totals["env_steps"], version, parts, totals)

    def restore(self, snapshot: Checkpoint) -> None:
        """What it lacks starts afresh."""
        self.updates.restore(snapshot.networks | snapshot.optimisers)
        self._ledger.restore(snapshot.totals or {})
        self._publish(self.updates.current())

    def status(self) -> LearnerStatus:
        return LearnerStatus(
            finished=self._finished,  # read first: if it is set, the rest is final
            totals=Totals(**self._ledger.snapshot()),
            gradient_steps=self._weights.version,
            first_update_at=self._first_update_at,
            metrics=self._metrics,
            shard_stats=self._sampler.shard_stats if self._sampler else {},
            devices=tuple(device.device_kind for device in self.updates.devices),
            idle_devices=self._device_count - len(self.updates.devices),
            activity=self._clock.activity,
            seconds=self._clock.totals(),
        )
