"""Finds a place in scratch for each block, and for each value that crosses from piece to piece.

Slots are reused once their value is dead, which keeps scratch in the nearest cache.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from headrace.lanes.codegen.steps import Assign, Output, Piece, Put, Repeat, Step, operands
from headrace.lanes.ir.graph import Graph


def allocate(graph: Graph, steps: list[Step], homes: dict[int, int]) -> tuple[dict[int, int], int]:
    """Each node's first slot, and how many slots there are.

    `homes` gives the nodes that are written straight to a carry's slot.
    """
    lives = _Lifetimes(graph, steps, homes)
    slots: dict[int, int] = {}
    free: dict[int, list[int]] = defaultdict(list)  # by size
    dead_after: dict[int, list[int]] = defaultdict(list)
    now = count = 0
    for node in (node for node in lives.born if node in lives.dies):
        while now < lives.born[node]:
            for dead in dead_after.pop(now, ()):
                free[graph.sizes.get(dead, 1)].append(slots[dead])
            now += 1
        size = graph.sizes.get(node, 1)
        if not free[size]:
            free[size].append(count)
            count += size
        slots[node] = free[size].pop()
        dead_after[lives.dies[node]].append(node)
    slots |= {node: slots[carry] for node, carry in homes.items()}
    for entry, place in graph.entries.items():  # a block comes before its entries
        if graph.args[entry][0] in slots:
            slots[entry] = slots[graph.args[entry][0]] + place
    return slots, max(count, 1)


class _Lifetimes:
    """The piece in which each value is first written, and the last in which its slot is needed."""

    def __init__(self, graph: Graph, steps: list[Step], homes: dict[int, int]) -> None:
        self._graph = graph
        self._homes = homes
        self._clock = 0
        self.born: dict[int, int] = {}
        self.dies: dict[int, int] = {}
        for _ in self._walk(steps):
            pass

    def _walk(self, steps: Iterable[Step]) -> Iterator[int]:
        """Yields the nodes that these steps read from scratch."""
        for step in steps:
            yield from self._repeat(step) if isinstance(step, Repeat) else self._piece(step)

    def _repeat(self, repeat: Repeat) -> set[int]:
        self._clock += 1
        start = self._clock
        for block in repeat.stacks:
            self._write(block)
        guard, active = _reading(repeat.loop.guard), _reading(repeat.loop.active)
        read = {*self._walk([guard, *repeat.body, active, *repeat.advance]), *repeat.stacks}
        for node in read:
            if self.born[node] <= start:  # the next trip needs it again
                self.dies[node] = self._clock
        return read

    def _piece(self, piece: Piece) -> Iterator[int]:
        graph = self._graph
        self._clock += 1
        for item in piece:
            for node in map(self._owner, operands(graph, item)):
                if self.born.get(node, self._clock) < self._clock:
                    self.dies[node] = self._clock
                    yield node
            if isinstance(item, Assign):
                self._write(item.carry)
            elif isinstance(item, Put):
                self._write(item.block)
            elif isinstance(item, Output):
                continue
            elif item in self._homes:
                self._write(self._homes[item])
                yield self._homes[item]
            elif item in graph.sizes:
                self._write(item)
            else:
                self.born[item] = self._clock

    def _write(self, node: int) -> None:
        self.born.setdefault(node, self._clock)
        self.dies[node] = self._clock

    def _owner(self, node: int) -> int:
        """The node whose slots hold this one."""
        while node in self._graph.entries:
            node = self._graph.args[node][0]
        return self._homes.get(node, node)


def _reading(node: int | None) -> Piece:
    return [] if node is None else [Output(node, -1)]
