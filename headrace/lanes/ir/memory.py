"""Builds reads at a computed index: a load from a block, or selects where those are cheaper."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace.lanes.frames import Words
from headrace.lanes.ir.graph import Graph
from headrace.lanes.ir.ops import Kind
from headrace.lanes.ir.scalar import Scalar

_DTYPES = {"f": np.float32, "i": np.int32, "b": np.bool_}


class StridedView(NamedTuple):
    """Evenly spaced words of a block."""

    block: int
    start: int
    stride: int

    def load(self, index: Scalar, offset: int, kind: Kind) -> int:
        """The node of the view's element `index + offset`."""
        start = self.start + offset * self.stride
        return index.graph.load(self.block, start, (index * self.stride).node, kind)


def as_words(values: NDArray[Any]) -> Words:
    """Flattens constants to the words that memory holds. True is a word of all ones."""
    flat = np.ascontiguousarray(values).ravel()
    if flat.dtype == np.bool_:
        return -flat.astype(np.int32)
    return flat.view(np.int32) if flat.itemsize == 4 else flat.astype(np.int32)


def materialise(graph: Graph, nodes: Sequence[int]) -> StridedView:
    """A view of these nodes in memory. They are copied unless a block already holds them."""
    if all(node in graph.constants for node in nodes):
        dtype = _DTYPES[graph.kinds[nodes[0]]]
        words = as_words(np.array([graph.constants[node] for node in nodes], dtype))
        return StridedView(graph.table(words), 0, 1)
    view = None
    if all(node in graph.inputs for node in nodes):
        view = _if_evenly_spaced(graph.frame, [graph.inputs[node] for node in nodes])
    elif all(graph.ops[node] == "entry" for node in nodes):
        blocks = {graph.args[node][0] for node in nodes}
        if len(blocks) == 1:
            view = _if_evenly_spaced(blocks.pop(), [graph.entries[node] for node in nodes])
    return view or StridedView(graph.pack(nodes), 0, 1)


def _if_evenly_spaced(block: int, offsets: list[int]) -> StridedView | None:
    strides = set(np.diff(offsets).tolist())
    return StridedView(block, offsets[0], strides.pop()) if len(strides) == 1 else None


def read_element(index: Scalar, nodes: Sequence[int]) -> int:
    """The node of `nodes[index]`, for an index that is in range."""
    graph = index.graph
    if index.constant is not None:
        return nodes[index.constant]
    graph.charge(1 + len(nodes) // 16)
    if not prefers_load(index, nodes):
        return select_chain(index, range(len(nodes)), nodes)
    return materialise(graph, nodes).load(index, 0, graph.kinds[nodes[0]])


def prefers_load(index: Scalar, nodes: Sequence[int]) -> bool:
    """Whether a load reads `nodes[index]` faster than a chain of selects."""
    graph = index.graph
    distinct = len(set(nodes))
    if graph.uniform[index.node]:  # then it is a plain load, and not a gather
        return distinct > 1
    max_selects = graph.thresholds.max_selects
    has_many_compares = distinct > 1 and len(nodes) > 4 * max_selects
    return distinct > max_selects or has_many_compares


def select_chain(index: Scalar, keys: Sequence[int], nodes: Sequence[int]) -> int:
    """The node whose key equals `index`, by one select for each distinct node."""
    graph = index.graph
    keys_of: dict[int, list[int]] = {}
    for key, node in zip(keys, nodes, strict=True):
        keys_of.setdefault(node, []).append(key)
    default = max(keys_of, key=lambda node: len(keys_of[node]))
    result = default
    for node, its_keys in keys_of.items():
        if node != default:
            matches = index.lift(False, "b")
            for key in its_keys:
                matches = matches | index.equals(key)
            result = graph.make("select", matches.node, node, result)
    return result
