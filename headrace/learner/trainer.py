"""The training loop: it runs prefetched blocks on the device, and publishes what they give."""

import time
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from headrace.core.errors import RunFailed
from headrace.core.status import Activity
from headrace.learner.coordinator import Coordinator
from headrace.learner.prefetch import Prefetcher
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
        prefetcher: Prefetcher,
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
        self._running: _RunningBlock | None = None
        self._skipped_in_a_row = 0

    def step(self) -> bool:
        """Start the next block if it has come, and finish the one before. As `Role.step`."""
        fetched = self._prefetcher.take(0 if self._running else _WAIT_SECONDS)
        if fetched is None:
            self._finish_running_block()
            self._book_wait()
            return self._pipelined  # `take` does the waiting, so the caller need not sleep
        self.stopwatch.switch(Activity.WORK)
        result = self._updates.start(fetched.device_batch, self._progress())
        queued = _RunningBlock(fetched, result, self._updates.checks_each_update)
        self._finish_running_block()
        self._running = queued
        if not self._pipelined:
            self._finish_running_block()
            self.stopwatch.switch(Activity.WAITING_FOR_ACTORS)
        return True

    def stop(self) -> None:
        """Finish the running block, and fetch no more."""
        self._finish_running_block()
        self._prefetcher.stop()
        self.stopwatch.switch(Activity.FINISHED)

    def _book_wait(self) -> None:
        if self.first_update_at is None:
            return  # the wait for the first block is part of starting
        if self._prefetcher.is_waiting_for_replay:
            self.stopwatch.switch(Activity.WAITING_FOR_REPLAY)
        else:
            self.stopwatch.switch(Activity.WAITING_FOR_ACTORS)

    def _finish_running_block(self) -> None:
        """Wait for the running block, if there is one, and publish its weights and priorities."""
        running = self._running
        if running is None:
            return
        self._running = None
        result = self._wait_for(running)
        skipped = self._count_skipped(result.applied)
        if skipped < len(result.applied):
            self.metrics = {name: float(value) for name, value in result.metrics.items()}
        if self._skipped_in_a_row:
            # After a non-finite update, keep publishing the last weights that trained cleanly.
            self._coordinator.publish_block(self._coordinator.published.state, skipped)
        else:
            self._coordinator.publish_block(result, skipped)
        if running.fetched.source is not None and result.priorities is not None:
            self._coordinator.set_priorities(running.fetched.source, result.priorities)
        if self.first_update_at is None:
            self.first_update_at = time.time()
        self.blocks_since_compile += 1

    def _wait_for(self, running: _RunningBlock) -> UpdateResult:
        """The block's result, with all but its carry in host memory.

        A block that was rejected whole is run again, with each of its updates checked.
        """
        result = running.result
        if not running.was_careful and not np.asarray(result.applied).all():
            self.blocks_since_compile = 0  # so that the supervisor allows time for the compile
            with self.stopwatch.during(Activity.STARTING):
                self._updates.check_each_update()
            result = self._updates.start(running.fetched.device_batch, self._progress())
        on_host = jax.device_get(result._replace(carry=None))
        return on_host._replace(carry=result.carry)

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
