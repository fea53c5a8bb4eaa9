"""Reads at a computed index: a load from a block, or a few selects where those are cheaper."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace.lanes.frames import Words
from headrace.lanes.ir.graph import Graph
from headrace.lanes.ir.scalar import Scalar

# A load from another place in each lane takes about as long as this many selects.
MOST_SELECTS = 16


class Span(NamedTuple):
    """Evenly spaced words of a block."""

    block: int
    start: int
    stride: int

    def load(self, index: Scalar, offset: int, kind: str) -> int:
        """The node of word number `index + offset`."""
        start = self.start + offset * self.stride
        return index.graph.load(self.block, start, (index * self.stride).node, kind)


def as_words(values: NDArray[Any]) -> Words:
    """Constants as memory holds them, flattened. True is a word of all ones."""
    flat = np.ascontiguousarray(values).ravel()
    if flat.dtype == np.bool_:
        return -flat.astype(np.int32)
    return flat.view(np.int32) if flat.itemsize == 4 else flat.astype(np.int32)


def locate(graph: Graph, nodes: Sequence[int]) -> Span:
    """Where these nodes lie in memory. They are copied only if they lie nowhere yet."""
    if all(node in graph.values for node in nodes):
        dtype = {"f": np.float32, "i": np.int32, "b": np.bool_}[graph.kinds[nodes[0]]]
        words = as_words(np.array([graph.values[node] for node in nodes], dtype))
        return Span(graph.table(words), 0, 1)
    span = None
    if all(node in graph.inputs for node in nodes):
        span = _if_evenly_spaced(graph.frame, [graph.inputs[node] for node in nodes])
    elif all(graph.ops[node] == "entry" for node in nodes):
        blocks = {graph.args[node][0] for node in nodes}
        if len(blocks) == 1:
            span = _if_evenly_spaced(blocks.pop(), [graph.entries[node] for node in nodes])
    return span or Span(graph.pack(nodes), 0, 1)


def _if_evenly_spaced(block: int, places: list[int]) -> Span | None:
    strides = set(np.diff(places).tolist())
    return Span(block, places[0], strides.pop()) if len(strides) == 1 else None


def choose(index: Scalar, candidates: Sequence[int]) -> int:
    """`candidates[index]`, for an index that is in range."""
    graph = index.graph
    if index.known is not None:
        return candidates[index.known]
    graph.spend(1 + len(candidates) // 16)
    if not needs_memory(index, candidates):
        return select_among(index, range(len(candidates)), candidates)
    return locate(graph, candidates).load(index, 0, graph.kinds[candidates[0]])


def needs_memory(index: Scalar, candidates: Sequence[int]) -> bool:
    """Whether a load beats selects. One index for all lanes makes it a plain, cheap load."""
    most = 1 if index.graph.uniform[index.node] else MOST_SELECTS
    return len(set(candidates)) > most or (
        len(candidates) > 4 * MOST_SELECTS and len(set(candidates)) > 1
    )


def select_among(index: Scalar, places: Sequence[int], candidates: Sequence[int]) -> int:
    """The candidate whose place is `index`, by one select for each different candidate."""
    graph = index.graph
    places_of: dict[int, list[int]] = {}
    for place, node in zip(places, candidates, strict=True):
        places_of.setdefault(node, []).append(place)
    commonest = max(places_of, key=lambda node: len(places_of[node]))
    chosen = commonest
    for node, its_places in places_of.items():
        if node != commonest:
            here = index.like(False, "b")
            for place in its_places:
                here = here | index.equals(place)
            chosen = graph.make("select", here.node, node, chosen)
    return chosen
