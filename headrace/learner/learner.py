"""The learner role: trains on prefetched blocks, and hands out weights and leases."""

import math
import threading
import time
from typing import Any

import jax

from headrace.core import seeds
from headrace.core.agent import Agent
from headrace.core.errors import RunFailed
from headrace.core.messages import Candidate, Receipt, Weights
from headrace.core.roles import LEARNER, Peers
from headrace.core.settings import Settings
from headrace.core.specs import RowLayout
from headrace.core.stopwatch import Stopwatch
from headrace.learner.ledger import Ledger
from headrace.learner.prefetch import Prefetcher
from headrace.learner.updates import Result, Updates
from headrace.replay_server.reader import Reader

_WAIT_SECONDS = 0.02


class Learner:
    """`started` is the command's start by `time.time()`, from which `seconds` counts."""

    def __init__(
        self,
        settings: Settings,
        agent: Agent,
        layout: RowLayout,
        peers: Peers,
        device: Any,
        epoch: int,
        started: float,
    ) -> None:
        self._settings, self._agent, self._peers = settings, agent, peers
        self._device, self._epoch, self._started = device, epoch, started
        self._overlaps = not settings.in_process
        rng = seeds.stream(settings.seed, epoch, LEARNER)
        self._updates = Updates(agent, layout, settings, device, seeds.keys(rng))
        self._ledger = Ledger(settings, epoch)
        self._reader = Reader(peers, settings.block_rows, rng)
        self._prefetcher = Prefetcher(settings, self._reader, self._ledger, device, self._overlaps)
        self._weights = Weights(epoch, 0, 0, self._updates.params())
        self._sent: dict[str, int] = {}  # the version that each actor has
        self._running: Result | None = None
        self._metrics: dict[str, float] = {}
        self._first_update_at: float | None = None
        self._finished = False
        self._handing_out = threading.Lock()
        self._clock = Stopwatch("starting")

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
        queued = self._updates.start(staged.rows, self._progress())
        self._retire()
        self._running = queued
        if not self._overlaps:
            self._retire()
            self._clock.switch("actors")
        return True

    def _progress(self) -> float:
        s = self._settings
        by_steps = self._ledger.totals.env_steps / s.steps if s.steps else 0.0
        by_time = (time.time() - self._started) / s.seconds if s.seconds else 0.0
        return min(1.0, max(by_steps, by_time))

    def _retire(self) -> None:
        """Wait for the running block, and publish its weights."""
        if self._running is None:
            return
        result, self._running = jax.device_get(self._running), None
        self._metrics = {name: float(value) for name, value in result.metrics.items()}
        if broken := [name for name, value in self._metrics.items() if not math.isfinite(value)]:
            raise RunFailed(f"learning diverged: {broken[0]} is not finite. Lower learning_rate.")
        self._ledger.consume(self._settings.block_rows)
        self._publish(result.params)
        self._first_update_at = self._first_update_at or time.time()

    def _publish(self, params: Any) -> None:
        totals = self._ledger.totals
        version = totals.samples // self._settings.batch_size
        self._weights = Weights(self._epoch, version, totals.env_steps, params)

    def _hand_out(self) -> None:
        """An actor gets the newest weights when it gets work, and nobody waits for a reply."""
        with self._handing_out:
            weights = self._weights
            for actor, lease in self._ledger.grant(
                self._prefetcher.capacity_rows, time.monotonic()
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
        self._reader.note_size(receipt.shard, receipt.shard_rows)
        self._ledger.settle(receipt, self._weights.version)
        self._prefetcher.loop.wake()
        self._hand_out()

    def finish(self) -> None:
        """Stop after the running block."""
        self._ledger.close()

    def candidate(self) -> Candidate:
        weights = self._weights
        return Candidate(self._agent.policy(weights.params), weights.env_steps, weights.version)

    def status(self) -> dict[str, Any]:
        return {
            "finished": self._finished,  # read first: if it is set, the rest is final
            **self._ledger.snapshot(),
            "gradient_steps": self._weights.version,
            "first_update_at": self._first_update_at,
            "metrics": self._metrics,
            "device_kind": self._device.device_kind,
            "seconds": self._clock.totals(),
        }

    def snapshot(self) -> dict[str, Any]:
        return {"state": self._updates.snapshot(), "ledger": self._ledger.snapshot()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._updates.restore(snapshot["state"])
        self._ledger.restore(snapshot["ledger"])
        self._publish(self._updates.params())
