"""The learner role, which joins a trainer to a coordinator."""

import time
from dataclasses import asdict
from typing import Any

import numpy as np

from headrace.agents.parts.state import named_arrays
from headrace.config.settings import Settings
from headrace.core.agent import Agent
from headrace.core.messages import (
    CURRICULUM,
    NETWORKS,
    OPTIMISERS,
    Checkpoint,
    ChunkReport,
    ShardStats,
)
from headrace.core.peers import Peers
from headrace.core.roles import LearnerRole
from headrace.core.status import LearnerStatus
from headrace.learner.coordinator import Coordinator
from headrace.learner.curriculum import Curriculum
from headrace.learner.ledger import Ledger
from headrace.learner.mirror import Mirror
from headrace.learner.mirror_prefetch import MirrorPrefetcher
from headrace.learner.prefetch import BlockSource, Prefetcher
from headrace.learner.trainer import Trainer
from headrace.learner.updates import Updates, carry_arrays
from headrace.policies.penalty_ramp import penalty_scale
from headrace.replay_server.reader import Reader
from headrace.system.stopwatch import Clock


class Learner(LearnerRole):
    """Trains on blocks from replay, and gives the actors leases and weights.

    It has three threads on Ray, and one that does all this in turn with `in_process`:

    - The step thread runs `step`. It owns the `Trainer`, and with it the agent's state.
    - The prefetch thread owns the calls that fetch rows from the shards.
    - The call thread runs the other methods. It changes only the `Coordinator`, the ledger and the
      reader's stats, which the threads share and which have locks of their own.
    """

    def __init__(
        self,
        settings: Settings,
        agent: Agent,
        updates: Updates,
        ledger: Ledger,
        reader: Reader[Any],
        peers: Peers,
        started: float,
        clock: Clock = time.monotonic,
        mirror: Mirror | None = None,
        curriculum: Curriculum | None = None,
    ) -> None:
        """`started` is the moment, by `time.time()`, from which `settings.seconds` counts.

        With a `mirror`, blocks are drawn from it and not from the shards.
        """
        self.updates = updates
        self._agent = agent
        self._ledger = ledger
        self._reader = reader
        self._curriculum = curriculum
        self._ramp_steps = settings.penalty_ramp
        self._step_limit = settings.steps
        self._time_limit = settings.seconds
        self._started = started
        self._is_finished = False
        threaded = not settings.in_process
        self._prefetcher: BlockSource
        if mirror is None:
            self._prefetcher = Prefetcher(settings, reader, ledger, updates.put, threaded, clock)
        else:
            self._prefetcher = MirrorPrefetcher(
                settings, reader, ledger, peers, mirror, threaded, clock
            )
        self._coordinator = Coordinator(
            settings,
            ledger,
            reader,
            peers,
            agent.exploring,
            self._prefetcher.capacity_samples,
            updates.current(),
            curriculum,
        )
        self._trainer = Trainer(
            updates, self._prefetcher, self._coordinator, self._progress, threaded, clock
        )

    @property
    def work_count(self) -> int:  # type: ignore[override]  # others only read it
        return self._trainer.blocks_since_compile

    def step(self) -> bool:
        if self._ledger.is_finished:
            self._trainer.stop()
            self._is_finished = True
            return False
        self._coordinator.grant_leases()
        return self._trainer.step()

    def _progress(self) -> float:
        """The share of the run that is done, by whichever of its limits is nearer."""
        progress = 0.0
        if self._step_limit:
            progress = self._coordinator.env_steps_learned / self._step_limit
        if self._time_limit:
            progress = max(progress, (time.time() - self._started) / self._time_limit)
        return min(1.0, progress)

    def add_actor(self, actor: str) -> None:
        self._coordinator.add_actor(actor)

    def remove_actor(self, actor: str) -> None:
        self._coordinator.remove_actor(actor)

    def add_shard(self, shard: str, stats: ShardStats | None) -> None:
        self._coordinator.add_shard(shard, stats)

    def remove_shard(self, shard: str) -> None:
        self._coordinator.remove_shard(shard)

    def report(self, chunk: ChunkReport) -> None:
        if self._is_finished:
            return  # the totals are final
        self._coordinator.record(chunk)
        self._prefetcher.wake()
        self._coordinator.grant_leases()

    def finish(self) -> None:
        self._ledger.close()

    def snapshot(self) -> Checkpoint:
        """Copy the published state. It is a finished call's output, so training does not pause."""
        published, totals = self._coordinator.snapshot()
        carry = published.state.carry
        arrays = {name: np.array(array) for name, array in carry_arrays(carry).items()}
        agent_state, _ = carry
        network_names = named_arrays(self._agent.networks(agent_state))
        networks = {name: arrays.pop(name) for name in network_names}
        parts = {NETWORKS: networks, OPTIMISERS: arrays}
        if self._curriculum and published.stage is not None:
            parts[CURRICULUM] = self._curriculum.spec.arrays(published.stage)
        return Checkpoint(
            policy=self._agent.policy(published.state.params),
            env_steps=totals.env_steps,
            gradient_steps=published.version,
            parts=parts,
            totals=asdict(totals),
        )

    def restore(self, checkpoint: Checkpoint) -> None:
        """Go on from a checkpoint, before the first step. What it lacks starts afresh."""
        self.updates.restore(checkpoint.networks | checkpoint.optimisers)
        saved_stage = checkpoint.parts.get(CURRICULUM, {})
        self._coordinator.restore(self.updates.current(), checkpoint.totals or {}, saved_stage)

    def _curriculum_numbers(self) -> dict[str, float]:
        published = self._coordinator.published
        numbers = {}
        if self._ramp_steps:
            numbers["penalty_scale"] = penalty_scale(published.env_steps, self._ramp_steps)
        if self._curriculum and published.stage is not None:
            numbers |= self._curriculum.spec.numbers(published.stage)
        return numbers

    def status(self) -> LearnerStatus:
        trainer = self._trainer
        return LearnerStatus(
            finished=self._is_finished,  # read first: if it is set, the rest is final
            totals=self._ledger.copy_totals(),
            gradient_steps=self._coordinator.published.version,
            first_update_at=trainer.first_update_at,
            metrics=trainer.metrics,
            curriculum=self._curriculum_numbers(),
            shard_stats=self._reader.shard_stats,
            devices=tuple(device.device_kind for device in self.updates.devices),
            idle_devices=self.updates.idle_devices,
            activity=trainer.stopwatch.activity,
            seconds=trainer.stopwatch.totals(),
        )
