"""The learner role: trains on prefetched blocks, and hands out weights and leases."""

import math
import threading
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from headrace.agents.state import named_arrays
from headrace.core import seeds
from headrace.core.agent import Agent
from headrace.core.errors import RunFailed
from headrace.core.messages import Block, Candidate, Receipt, Weights
from headrace.core.roles import LEARNER, Peers
from headrace.core.settings import Settings
from headrace.core.specs import RowLayout
from headrace.core.stopwatch import Stopwatch
from headrace.learner.lag_ledger import LagLedger
from headrace.learner.ledger import Ledger
from headrace.learner.prefetch import Prefetcher
from headrace.learner.updates import Result, Updates
from headrace.replay_server.reader import QueueReader, Reader

_WAIT_SECONDS = 0.02


class Learner:
    """`started` is the command's start by `time.time()`, from which `seconds` counts."""

    def __init__(
        self,
        settings: Settings,
        agent: Agent,
        layout: RowLayout,
        peers: Peers,
        devices: Sequence[Any],
        epoch: int,
        started: float,
    ) -> None:
        self._settings, self._agent, self._peers = settings, agent, peers
        self._epoch, self._started = epoch, started
        self._overlaps, self._device_count = not settings.in_process, len(devices)
        rng = seeds.stream(settings.seed, epoch, LEARNER)
        self._updates = Updates(agent, layout, settings, devices, seeds.keys(rng))
        self._ledger: Ledger
        self._reader: Reader | QueueReader
        if agent.reads == "trajectories":
            self._ledger = line = LagLedger(settings, epoch)
            self._reader = QueueReader(peers, settings, rng, line.drawn_chunks)
        else:
            self._ledger, self._reader = Ledger(settings, epoch), Reader(peers, settings, rng)
        self._prefetcher = Prefetcher(
            settings, self._reader, self._ledger, self._updates.put, self._overlaps
        )
        self._sent: dict[str, int] = {}  # the version that each actor has
        self._running: tuple[Result, Block | None] | None = None
        self._metrics: dict[str, float] = {}
        self._first_update_at: float | None = None
        self._finished = False
        self._handing_out = threading.Lock()
        self._clock = Stopwatch("starting")
        self._publish(self._updates.current())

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
            if self._weights.version:
                self._clock.switch("replay" if self._prefetcher.waiting_on_replay else "actors")
            return self._overlaps  # `take` has done the waiting
        self._clock.switch("work")
        queued = self._updates.start(staged.feed, self._progress()), staged.block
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
        (queued, block), self._running = self._running, None
        result = jax.device_get(queued._replace(networks=None))._replace(networks=queued.networks)
        self._metrics = {name: float(value) for name, value in result.metrics.items()}
        if broken := [name for name, value in self._metrics.items() if not math.isfinite(value)]:
            raise RunFailed(f"learning diverged: {broken[0]} is not finite. Lower learning_rate.")
        self._publish(result, self._settings.block_samples)
        self._hand_out()
        if result.priorities is not None and block and isinstance(self._reader, Reader):
            self._reader.set_priorities(block, result.priorities)
        self._first_update_at = self._first_update_at or time.time()

    def _publish(self, result: Result, samples: int = 0) -> None:
        with self._handing_out:  # a lease that these samples free must go with these weights
            self._ledger.consume(samples)
            totals = self._ledger.totals
            version = totals.samples // self._settings.batch_size
            self._weights = Weights(self._epoch, version, totals.env_steps, result.params)
            self._networks = result.networks

    def _hand_out(self) -> None:
        """An actor gets the newest weights when it gets work, and nobody waits for a reply."""
        with self._handing_out:
            weights = self._weights
            for actor, lease in self._ledger.grant(
                self._prefetcher.capacity_samples, time.monotonic()
            ):
                if self._sent.get(actor) != weights.version:
                    self._sent[actor] = weights.version
                    self._peers.call(actor, "set_weights", weights)
                self._peers.call(actor, "grant", lease)

    def enlist(self, actor: str) -> None:
        """Give leases to this actor from now on."""
        with self._handing_out:
            self._sent.pop(actor, None)
            self._ledger.enlist(actor)

    def report(self, receipt: Receipt) -> None:
        if receipt.lease.epoch != self._epoch:
            return
        if receipt.level and isinstance(self._reader, Reader):
            self._reader.note(receipt.shard, receipt.level)
        self._ledger.settle(receipt, self._weights.version)
        self._prefetcher.loop.wake()
        self._hand_out()

    def finish(self) -> None:
        """Stop after the running block."""
        self._ledger.close()

    def candidate(self) -> Candidate:
        with self._handing_out:
            weights, networks = self._weights, self._networks
        arrays = {name: np.array(array) for name, array in named_arrays(networks).items()}
        policy = self._agent.policy(weights.params)
        return Candidate(policy, weights.env_steps, weights.version, arrays)

    def inherit(self, networks: dict[str, np.ndarray]) -> None:
        """Start from these, as a candidate holds them."""
        self._updates.restore(networks)
        self._publish(self._updates.current())

    def status(self) -> dict[str, Any]:
        return {
            "finished": self._finished,  # read first: if it is set, the rest is final
            **self._ledger.snapshot(),
            "gradient_steps": self._weights.version,
            "first_update_at": self._first_update_at,
            "metrics": self._metrics,
            "devices": [device.device_kind for device in self._updates.devices],
            "idle_devices": self._device_count - len(self._updates.devices),
            "seconds": self._clock.totals(),
        }

    def snapshot(self) -> dict[str, Any]:
        return {"state": self._updates.snapshot(), "ledger": self._ledger.snapshot()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._ledger.restore(snapshot["ledger"])
        self.inherit(snapshot["state"])
