"""The training loop: it runs prefetched blocks on the device, and publishes what they give."""

import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from headrace.core.errors import RunFailed
from headrace.core.status import Activity
from headrace.learner.coordinator import Coordinator
from headrace.learner.prefetch import BlockSource
from headrace.learner.updates import UpdateResult, Updates
from headrace.replay_server.reader import FetchedBlock
from headrace.system.stopwatch import Clock, Stopwatch

_WAIT_SECONDS = 0.02  # for a block, in one step
_MOST_SKIPPED_IN_A_ROW = 100


class _RunningBlock(NamedTuple):
    fetched: FetchedBlock
    result: UpdateResult  # on the device, and perhaps not yet computed
    was_careful: bool


class Trainer:
    """Trains on one block a step.

    If `pipelined`, each block is queued before the last one's results are read, so that the device
    never waits for the host. If not, a step finishes its own block.

    The step thread owns it. The call thread only reads its public attributes.
    """

    def __init__(
        self,
        updates: Updates,
        prefetcher: BlockSource,
        coordinator: Coordinator,
        progress: Callable[[], float],
        pipelined: bool,
        clock: Clock,
    ) -> None:
        self.blocks_since_compile = 0
        self.metrics: dict[str, float] = {}  # from the last block that applied an update
        self.first_update_at: float | None = None  # by time.time()
        self.stopwatch = Stopwatch(Activity.STARTING, clock)
        self._updates = updates
        self._prefetcher = prefetcher
        self._coordinator = coordinator
        self._progress = progress
        self._pipelined = pipelined
        self._running: deque[_RunningBlock] = deque()  # in the order that the device runs them
        self._skipped_in_a_row = 0

    def step(self) -> bool:
        """Start the next block if it has come, and finish the one before. As `Role.step`."""
        fetched = self._prefetcher.take(0 if self._running else _WAIT_SECONDS)
        if fetched is None:
            self._finish_blocks()
            self._book_wait()
            return self._pipelined  # `take` does the waiting, so the caller need not sleep
        self.stopwatch.switch(Activity.WORK)
        self._start(fetched)
        if self._pipelined:
            self._finish_blocks(leave=1)
        else:
            self._finish_blocks()
            self.stopwatch.switch(Activity.WAITING_FOR_ACTORS)
        return True

    def stop(self) -> None:
        """Finish the running block, and fetch no more."""
        self._finish_blocks()
        self._prefetcher.stop()
        self.stopwatch.switch(Activity.FINISHED)

    def _book_wait(self) -> None:
        if self.first_update_at is None:
            return  # the wait for the first block is part of starting
        if self._prefetcher.is_waiting_for_replay:
            self.stopwatch.switch(Activity.WAITING_FOR_REPLAY)
        else:
            self.stopwatch.switch(Activity.WAITING_FOR_ACTORS)

    def _start(self, fetched: FetchedBlock) -> None:
        result = self._updates.start(fetched.device_batch, self._progress())
        self._prefetcher.after_start(fetched, result.priorities)
        self._running.append(_RunningBlock(fetched, result, self._updates.checks_each_update))

    def _finish_blocks(self, leave: int = 0) -> None:
        """Wait for all but the last `leave` blocks, and publish them in the device's order.

        A block that was rejected whole is run again with each of its updates checked. It goes to
        the back of the queue, since it then trains on top of the blocks that were behind it.
        """
        while len(self._running) > leave:
            running = self._running.popleft()
            if running.was_careful or np.asarray(running.result.applied).all():
                self._publish(running)
                continue
            self.blocks_since_compile = 0  # so that the supervisor allows time for the compile
            with self.stopwatch.during(Activity.STARTING):
                self._updates.check_each_update()
            self._start(running.fetched)

    def _publish(self, running: _RunningBlock) -> None:
        """Publish a block's weights and priorities. Only its carry stays on the device."""
        on_host = jax.device_get(running.result._replace(carry=None))
        result = on_host._replace(carry=running.result.carry)
        skipped = self._count_skipped(result.applied)
        if skipped < len(result.applied):
            self.metrics = {name: float(value) for name, value in result.metrics.items()}
        # After a non-finite update, keep publishing the last weights that trained cleanly.
        state = self._coordinator.published.state if self._skipped_in_a_row else result
        self._coordinator.publish_block(state, skipped, self._progress())
        if running.fetched.source is not None and result.priorities is not None:
            rows = self._prefetcher.locate(running.fetched)
            self._coordinator.set_priorities(rows, result.priorities)
        if self.first_update_at is None:
            self.first_update_at = time.time()
        self.blocks_since_compile += 1

    def _count_skipped(self, applied: NDArray[np.bool_]) -> int:
        """Count a block's skipped updates, and end the run if too many came in a row."""
        indices = np.flatnonzero(applied)
        if indices.size:
            self._skipped_in_a_row = len(applied) - 1 - int(indices[-1])
        else:
            self._skipped_in_a_row += len(applied)
        if self._skipped_in_a_row >= _MOST_SKIPPED_IN_A_ROW:
            raise RunFailed(
                f"learning diverged: {self._skipped_in_a_row} updates in a row gave numbers that "
                "are not finite. Resume with a lower --learning-rate."
            )
        return len(applied) - len(indices)
