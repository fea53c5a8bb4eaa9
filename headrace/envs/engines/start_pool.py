"""Makes the first states of episodes on lanes, ahead of need."""

import numpy as np
from numpy.typing import NDArray

from headrace.core import seeds
from headrace.lanes import frames
from headrace.lanes.frames import Words
from headrace.lanes.kernel import Kernel
from headrace.policies.curriculum import Stage

_KEY_SLOTS = 2  # the first inputs of a reset kernel. A curriculum's stage takes the rest


class StartPool:
    """Runs the reset kernel on full vectors, and hands out each start (first state) once.

    A vector costs the same however few of its lanes are wanted, and most steps end few episodes.
    `starts` is in lane layout, and `used[0]` counts those that have been taken. Both keep their
    addresses, so that machine code can take starts too.
    """

    def __init__(self, reset: Kernel, groups: int) -> None:
        self._inputs = frames.allocate(groups, frames.slot_count(reset.inputs), reset.width)
        self.starts = frames.allocate(groups, frames.slot_count(reset.outputs), reset.width)
        self.capacity = groups * reset.width
        self.used = np.array([self.capacity], np.int64)
        self._reset = reset.bind(self._inputs, self.starts)
        self._rng: np.random.Generator | None = None

    def clear(self) -> None:
        """Drop the spare starts, so that the next ones come from newly drawn keys."""
        self.used[0] = self.capacity

    def set_curriculum(self, stage: Stage) -> None:
        """Make later starts from this stage, and drop those that were made from another."""
        words = stage.astype(np.float32).view(np.int32)[:, None]
        if (self._inputs[:, _KEY_SLOTS:] != words).any():
            self._inputs[:, _KEY_SLOTS:] = words
            self.clear()

    def refill_if_empty(self, rng: np.random.Generator) -> None:
        """Make new starts from `rng`, unless some that it seeded are left."""
        if self.used[0] < self.capacity and rng is self._rng:
            return
        self._make_starts(seeds.keys(rng, self.capacity))
        self._rng = rng
        self.used[0] = 0

    def take(self, most: int, rng: np.random.Generator) -> Words:
        """The next starts of the stream `rng`, as [start, slot]: at least one, and up to `most`."""
        self.refill_if_empty(rng)
        first = int(self.used[0])
        self.used[0] = min(first + most, self.capacity)
        group, lane = np.divmod(np.arange(first, self.used[0]), self.starts.shape[2])
        return self.starts[group, :, lane]

    def from_keys(self, keys: NDArray[np.uint32]) -> Words:
        """The start of each PRNG key, as [start, slot]. The spare starts are dropped."""
        self._make_starts(np.resize(keys, (self.capacity, 2)))
        self.clear()
        group, lane = np.divmod(np.arange(len(keys)), self.starts.shape[2])
        return self.starts[group, :, lane]

    def _make_starts(self, keys: NDArray[np.uint32]) -> None:
        groups, _, width = self._inputs.shape
        words = keys.view(np.int32).reshape(groups, width, _KEY_SLOTS)
        self._inputs[:, :_KEY_SLOTS] = words.transpose(0, 2, 1)
        stuck = self._reset()
        if stuck.any():
            raise RuntimeError("a while loop in the env's reset did not end")
