"""Lets a loop read and write arrays one slice at a time, along their first axis."""

import numpy as np

from headrace.lanes.ir import memory
from headrace.lanes.ir.graph import Graph
from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.rules.context import Nodes, Table, Value


def read_slice(x: Value, counter: Scalar) -> Nodes:
    """`x[counter]`. An element that is the same in every slice stays the node that it is."""
    if isinstance(x, Table):
        size = x.size // len(x.values)
        nodes = [x.load(counter * size, offset) for offset in range(size)]
        return np.array(nodes, np.int64).reshape(x.shape[1:])
    columns = list(map(tuple, x.reshape(len(x), -1).T.tolist()))
    elements = {column: memory.read_element(counter, column) for column in dict.fromkeys(columns)}
    return np.array([elements[column] for column in columns], np.int64).reshape(x.shape[1:])


def stack_slices(graph: Graph, y: Nodes, counter: Scalar) -> Nodes:
    """Every trip's `y`, along a new first axis. Call it once the counter's loop has closed."""
    scope = graph.scopes[counter.node]
    trips = graph.loops[scope].trips

    def column(node: int) -> list[int]:
        if graph.scopes[node] < scope:
            return [node] * trips
        block = graph.last(graph.stack(node, counter.node))
        return [graph.entry(block, trip, graph.kinds[node]) for trip in range(trips)]

    nodes, inverse = np.unique(y, return_inverse=True)
    columns = np.array([column(node) for node in nodes.tolist()], np.int64).reshape(-1, trips)
    return columns.T[:, inverse.ravel()].reshape(trips, *y.shape)
