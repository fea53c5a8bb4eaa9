"""Keeps draws from replay in flight, and puts their blocks on the device before they are needed."""

import queue
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from headrace.config.settings import DataSettings
from headrace.core.messages import DeviceBatch, SampledRows
from headrace.learner.ledger import Ledger
from headrace.replay_server.reader import RETRY_SECONDS, Draw, FetchedBlock, Reader
from headrace.system.loop import Loop
from headrace.system.stopwatch import Clock


class BlockSource(Protocol):
    """Supplies the trainer's blocks, as far as the ledger allows. The step thread calls it."""

    capacity_samples: int  # the most that it takes from the ledger ahead of training

    @property
    def is_waiting_for_replay(self) -> bool:
        """Whether the shards hold it up, rather than the ledger's wait for more rows."""

    def take(self, timeout: float) -> FetchedBlock | None:
        """The next block, on the device. None if none comes within `timeout` seconds."""

    def after_start(self, fetched: FetchedBlock, priorities: Any) -> None:
        """Hear that a block's updates are queued. Its priorities, if any, are on the device."""

    def locate(self, fetched: FetchedBlock) -> SampledRows:
        """The ids and generations of a sampled block's rows, by which their shards know them."""

    def wake(self) -> None:
        """Have it look at the ledger and the shards again at once. Any thread may call this."""

    def stop(self) -> None: ...


class Prefetcher(BlockSource):
    """Fetches up to `prefetch` draws ahead, as far as the ledger allows.

    The prefetch thread owns the draws in flight, and passes blocks through a queue to the step
    thread, which calls `take`. If not `threaded`, `take` does the fetching itself.
    """

    def __init__(
        self,
        settings: DataSettings,
        reader: Reader[Any],
        ledger: Ledger,
        to_device: Callable[[DeviceBatch], DeviceBatch],
        threaded: bool,
        clock: Clock = time.monotonic,
    ) -> None:
        self._reader = reader
        self._ledger = ledger
        self._to_device = to_device
        self._threaded = threaded
        self._clock = clock
        self._draw_samples = reader.blocks_per_draw * settings.block_samples
        self._capacity_blocks = settings.prefetch * reader.blocks_per_draw
        self.capacity_samples = self._capacity_blocks * settings.block_samples
        self._draws: deque[Draw] = deque()
        self._fetched: queue.SimpleQueue[FetchedBlock] = queue.SimpleQueue()
        self._retry_at = 0.0
        self._loop = Loop(self._step, "prefetcher")
        if threaded:
            self._loop.start()

    @property
    def is_waiting_for_replay(self) -> bool:
        return bool(self._draws) or self._clock() < self._retry_at

    def take(self, timeout: float) -> FetchedBlock | None:
        self._loop.raise_if_failed()
        if not self._threaded:
            self._step()
        try:
            fetched = self._fetched.get(block=self._threaded, timeout=timeout)
        except queue.Empty:
            return None
        self.wake()
        return fetched

    def after_start(self, fetched: FetchedBlock, priorities: Any) -> None:
        pass

    def locate(self, fetched: FetchedBlock) -> SampledRows:
        return fetched.source

    def wake(self) -> None:
        self._loop.wake()

    def stop(self) -> None:
        self._loop.stop()

    def _step(self) -> bool:
        has_requested = self._request_draw()
        has_received = self._receive_draw()
        return has_requested or has_received

    def _request_draw(self) -> bool:
        blocks_after = (len(self._draws) + 1) * self._reader.blocks_per_draw + self._fetched.qsize()
        if blocks_after > self._capacity_blocks or self._clock() < self._retry_at:
            return False
        if not self._ledger.try_draw(self._draw_samples):
            return False
        draw = self._reader.request()
        self._draws.append(draw)
        for reply in draw.replies.values():
            reply.add_done_callback(self._loop.wake)
        return True

    def _receive_draw(self) -> bool:
        """Deal with the oldest draw if it has been answered or has failed."""
        if not self._draws:
            return False
        draw = self._draws[0]
        if draw.is_answered():
            for device_batch, source in self._reader.assemble(draw):
                self._fetched.put(FetchedBlock(self._to_device(device_batch), source))
        elif draw.has_failed():
            self._ledger.cancel_draw(self._draw_samples)
            self._retry_at = self._clock() + RETRY_SECONDS
        else:
            return False
        self._draws.popleft()
        return True
