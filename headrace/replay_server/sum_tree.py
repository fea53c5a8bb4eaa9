"""A vectorised sum tree, for drawing many slots at once in proportion to their masses."""

import numpy as np
from numpy.typing import NDArray


class SumTree:
    """A binary tree in an array: node n is the sum of nodes 2n and 2n + 1, and node 1 is the root.

    Sums are recomputed from their children, not adjusted, so rounding errors never build up.
    """

    def __init__(self, capacity: int) -> None:
        self._depth = (capacity - 1).bit_length()
        self._first_leaf = 1 << self._depth
        self._nodes = np.zeros(2 * self._first_leaf)
        self._children = self._nodes.reshape(-1, 2)  # row n is a view of node n's two children
        self.masses = self._nodes[self._first_leaf :]  # change them only with `fill` and `set`

    @property
    def total(self) -> float:
        return float(self._nodes[1])

    def fill(self, start: int, stop: int, masses: float | NDArray[np.float64]) -> None:
        """Set the masses of consecutive slots."""
        self.masses[start:stop] = masses
        first = self._first_leaf + start
        last = self._first_leaf + stop - 1
        for _ in range(self._depth):
            first >>= 1
            last >>= 1
            self._recompute(first, last + 1)

    def set(self, slots: NDArray[np.int64], masses: NDArray[np.float64]) -> None:
        """Set the masses of scattered slots."""
        self.masses[slots] = masses
        nodes = slots + self._first_leaf
        width = self._first_leaf >> 1  # the number of nodes at the depth being recomputed
        while width > 4 * len(slots):
            nodes >>= 1
            children = self._children.take(nodes, axis=0)
            self._nodes[nodes] = children[:, 0] + children[:, 1]
            width >>= 1
        while width:  # near the root, all the nodes of a depth cost less than scattered ones
            self._recompute(width, 2 * width)
            width >>= 1

    def _recompute(self, start: int, stop: int) -> None:
        children = self._children[start:stop]
        np.add(children[:, 0], children[:, 1], out=self._nodes[start:stop])

    def find(self, points: NDArray[np.float64]) -> NDArray[np.int64]:
        """The slots in which these points lie, with the masses laid end to end from 0."""
        nodes = np.ones(len(points), np.int64)
        points = points.copy()
        for _ in range(self._depth):
            nodes <<= 1
            left_mass = self._nodes.take(nodes)
            goes_right = points >= left_mass
            points -= left_mass * goes_right
            nodes += goes_right
        return nodes - self._first_leaf
