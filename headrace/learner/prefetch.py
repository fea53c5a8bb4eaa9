"""Keeps requests to replay in flight, and has their blocks on the device before they are needed."""

import queue
from collections import deque
from typing import Any, NamedTuple

import jax

from headrace.core.loop import Loop
from headrace.core.messages import Block
from headrace.core.settings import Settings
from headrace.learner.ledger import Ledger
from headrace.replay_server.reader import Draw, Reader


class Staged(NamedTuple):
    rows: jax.Array  # [K, B, width]
    block: Block  # its memory is never written again, so a transfer or an alias of it is safe


class Prefetcher:
    """Runs on a thread of its own, or if not `threaded`, inside `take`."""

    def __init__(
        self, settings: Settings, reader: Reader, ledger: Ledger, device: Any, threaded: bool
    ) -> None:
        self._settings, self._reader, self._ledger, self._device = settings, reader, ledger, device
        self._threaded = threaded
        self._draws: deque[Draw] = deque()
        self._ready: queue.SimpleQueue[Staged] = queue.SimpleQueue()
        self.loop = Loop(self.step, "prefetcher")
        if threaded:
            self.loop.start()

    @property
    def capacity_rows(self) -> int:
        return self._settings.prefetch * self._reader.draw_rows

    @property
    def waiting_on_replay(self) -> bool:
        return bool(self._draws)

    def step(self) -> bool:
        s, draw_rows = self._settings, self._reader.draw_rows
        held = len(self._draws) * draw_rows + self._ready.qsize() * s.block_rows
        requests = held + draw_rows <= self.capacity_rows and self._ledger.draw(draw_rows)
        if requests:
            self._draws.append(self._reader.request())
            for reply in self._draws[-1].replies.values():
                reply.add_done_callback(self.loop.wake)
        if not (self._draws and self._draws[0].done()):
            return requests
        for block in self._reader.mix(self._draws[0]):
            rows = block.rows.reshape(s.updates_per_call, s.batch_size, -1)
            self._ready.put(Staged(jax.device_put(rows, self._device), block))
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
