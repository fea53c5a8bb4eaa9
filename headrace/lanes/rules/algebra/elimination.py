"""The order in which to factor a sparse symmetric matrix."""

import numpy as np
from numpy.typing import NDArray


def minimum_degree(nonzero: NDArray[np.bool_]) -> list[int]:
    """An order of the rows that keeps the factor sparse: next is the one with fewest neighbours.

    The matrix of a tree, such as a robot's inertia, goes leaves first and gains no entry at all.
    """
    linked = nonzero | nonzero.T
    neighbours = {n: set(np.flatnonzero(row).tolist()) - {n} for n, row in enumerate(linked)}
    order = []
    while neighbours:
        row = min(neighbours, key=lambda n: (len(neighbours[n]), -n))
        clique = neighbours.pop(row)
        for other in clique:
            neighbours[other] = (neighbours[other] | clique) - {other, row}
        order.append(row)
    return order
