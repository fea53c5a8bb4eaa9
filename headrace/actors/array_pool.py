"""Reuses the memory of chunks of rows, once nothing refers to it."""

import math
import weakref

import numpy as np
from numpy.typing import NDArray


class ArrayPool:
    """Like `np.empty`, without the page faults: malloc gives large blocks back to the system.

    One thread calls `empty`. A block returns to the pool on whichever thread drops its last view.
    """

    def __init__(self) -> None:
        self._free: list[NDArray[np.float32]] = []

    def empty(self, *shape: int) -> NDArray[np.float32]:
        size = math.prod(shape)
        block = self._free.pop() if self._free else None
        if block is None or block.size != size:
            block = np.empty(size, np.float32)
        # Through a memoryview, every later view keeps `lent` alive, and not just `block`.
        lent = np.frombuffer(block.data, np.float32)
        weakref.finalize(lent, self._free.append, block)
        return lent.reshape(shape)
