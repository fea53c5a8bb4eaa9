"""Draws slots in proportion to their masses, many at a time."""

import numpy as np
from numpy.typing import NDArray


class SumTree:
    """Node n is the sum of nodes 2n and 2n + 1. Sums are redone, not adjusted, so none drifts."""

    def __init__(self, capacity: int) -> None:
        self._depth = (capacity - 1).bit_length()
        self._nodes = np.zeros(2 << self._depth)
        self._pairs = self._nodes.reshape(-1, 2)
        self.masses = self._nodes[1 << self._depth :]  # for reading

    @property
    def total(self) -> float:
        return float(self._nodes[1])

    def fill(self, start: int, stop: int, masses: float | NDArray[np.float64]) -> None:
        self.masses[start:stop] = masses
        first, last = start + len(self.masses), stop - 1 + len(self.masses)
        for _ in range(self._depth):
            first, last = first >> 1, last >> 1
            children = self._pairs[first : last + 1]
            np.add(children[:, 0], children[:, 1], out=self._nodes[first : last + 1])

    def set(self, slots: NDArray[np.int64], masses: NDArray[np.float64]) -> None:
        self.masses[slots] = masses
        nodes, stats = slots + len(self.masses), len(self.masses)
        while (stats := stats >> 1) > 4 * len(slots):
            nodes >>= 1
            children = self._pairs.take(nodes, axis=0)
            self._nodes[nodes] = children[:, 0] + children[:, 1]
        while stats:  # near the root, a whole level is cheaper than its scattered nodes
            children = self._pairs[stats : 2 * stats]
            np.add(children[:, 0], children[:, 1], out=self._nodes[stats : 2 * stats])
            stats >>= 1

    def find(self, points: NDArray[np.float64]) -> NDArray[np.int64]:
        """The slots in which these points lie, with the masses laid end to end from 0."""
        nodes, points = np.ones(len(points), np.int64), points.copy()
        for _ in range(self._depth):
            nodes <<= 1
            left = self._nodes.take(nodes)
            beyond = points >= left
            points -= left * beyond
            nodes += beyond
        return nodes - len(self.masses)
