"""Keeps requests to replay in flight, and has their blocks on the device before they are needed."""

import queue
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from headrace.config.settings import Settings
from headrace.core.messages import Block, DeviceBatch
from headrace.learner.ledger import Ledger
from headrace.replay_server.reader import Draw, QueueReader, Reader
from headrace.system.loop import Loop

_RETRY_SECONDS = 0.5  # time for the supervisor to take a dead shard away


class Staged(NamedTuple):
    device_batch: DeviceBatch  # on the device
    block: Block | None  # where its rows lie in replay


class Prefetcher:
    """Runs on a thread of its own, or if not `threaded`, inside `take`."""

    def __init__(
        self,
        settings: Settings,
        reader: Reader | QueueReader,
        ledger: Ledger,
        put: Callable[[DeviceBatch], DeviceBatch],
        threaded: bool,
    ) -> None:
        self._settings, self._reader, self._ledger, self._put = settings, reader, ledger, put
        self._threaded = threaded
        self._draws: deque[Draw] = deque()
        self._ready: queue.SimpleQueue[Staged] = queue.SimpleQueue()
        self._retry_at = 0.0
        self.loop = Loop(self.step, "prefetcher")
        if threaded:
            self.loop.start()

    @property
    def capacity_samples(self) -> int:
        return self._settings.prefetch * self._reader.blocks_per_draw * self._settings.block_samples

    @property
    def waiting_on_replay(self) -> bool:
        return bool(self._draws) or time.monotonic() < self._retry_at

    def step(self) -> bool:
        s, blocks = self._settings, self._reader.blocks_per_draw
        has_room = (len(self._draws) + 1) * blocks + self._ready.qsize() <= s.prefetch * blocks
        may_ask = has_room and time.monotonic() >= self._retry_at
        requests = may_ask and self._ledger.draw(blocks * s.block_samples)
        if requests:
            self._draws.append(self._reader.request())
            for reply in self._draws[-1].replies.values():
                reply.add_done_callback(self.loop.wake)
        if not self._draws:
            return requests
        if self._draws[0].is_answered():
            for device_batch, block in self._reader.mix(self._draws[0]):
                self._ready.put(Staged(self._put(device_batch), block))
        elif self._draws[0].is_hopeless():
            self._ledger.undraw(blocks * s.block_samples)
            self._retry_at = time.monotonic() + _RETRY_SECONDS
        else:
            return requests
        self._draws.popleft()
        return True

    def take(self, timeout: float) -> Staged | None:
        self.loop.raise_if_failed()
        if not self._threaded:
            self.step()
        try:
            staged = self._ready.get(self._threaded, timeout)
        except queue.Empty:
            return None
        self.loop.wake()
        return staged
