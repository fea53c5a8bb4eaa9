"""Allocates scratch slots to blocks, and to the values that are live across pieces.

It is a linear scan over live ranges. Reusing dead values' slots keeps scratch in the L1 cache.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from headrace.lanes.codegen.steps import (
    LoopStep,
    Piece,
    Step,
    StoreCarry,
    StoreOutput,
    StorePacked,
    operands,
)
from headrace.lanes.ir.graph import Graph


def allocate(
    graph: Graph, steps: list[Step], coalesced: dict[int, int]
) -> tuple[dict[int, int], int]:
    """Returns each node's first slot, and the number of slots.

    `coalesced` maps a node to the carry whose slot it shares.
    """
    ranges = _LiveRanges(graph, steps, coalesced)
    slots: dict[int, int] = {}
    free: dict[int, list[int]] = defaultdict(list)  # by size
    dead_after: dict[int, list[int]] = defaultdict(list)  # by time
    now = 0
    slot_count = 0
    for node, start in ranges.starts.items():
        if node not in ranges.ends:  # it never leaves its piece
            continue
        while now < start:
            for dead in dead_after.pop(now, ()):
                free[graph.block_sizes.get(dead, 1)].append(slots[dead])
            now += 1
        size = graph.block_sizes.get(node, 1)
        if free[size]:
            slots[node] = free[size].pop()
        else:
            slots[node] = slot_count
            slot_count += size
        dead_after[ranges.ends[node]].append(node)
    slots |= {node: slots[carry] for node, carry in coalesced.items()}
    for entry, offset in graph.entries.items():  # a block comes before its entries
        block = graph.args[entry][0]
        if block in slots:
            slots[entry] = slots[block] + offset
    return slots, max(slot_count, 1)


class _LiveRanges:
    """When each value is first written, and when its slot is last needed. Time counts pieces."""

    def __init__(self, graph: Graph, steps: list[Step], coalesced: dict[int, int]) -> None:
        self._graph = graph
        self._coalesced = coalesced
        self._now = 0
        self.starts: dict[int, int] = {}
        self.ends: dict[int, int] = {}
        self._visit(steps)

    def _visit(self, steps: Iterable[Step]) -> set[int]:
        """Extends the ranges over these steps. Returns the nodes whose slots they use."""
        used: set[int] = set()
        for step in steps:
            if isinstance(step, LoopStep):
                used.update(self._visit_loop(step))
            else:
                used.update(self._visit_piece(step))
        return used

    def _visit_loop(self, step: LoopStep) -> set[int]:
        self._now += 1
        entered = self._now
        for block in step.stacks:
            self._write(block)
        guard = _piece_that_reads(step.loop.guard)
        active = _piece_that_reads(step.loop.active)
        used = self._visit([guard, *step.body, active, *step.latch])
        used.update(step.stacks)
        for node in used:
            if self.starts[node] <= entered:  # the next trip needs it again
                self.ends[node] = self._now
        return used

    def _visit_piece(self, piece: Piece) -> Iterator[int]:
        graph = self._graph
        self._now += 1
        for instruction in piece:
            for node in map(self._owner, operands(graph, instruction)):
                if self.starts.get(node, self._now) < self._now:
                    self.ends[node] = self._now
                    yield node
            if isinstance(instruction, StoreCarry):
                self._write(instruction.carry)
            elif isinstance(instruction, StorePacked):
                self._write(instruction.block)
            elif isinstance(instruction, StoreOutput):
                continue
            elif instruction in self._coalesced:
                self._write(self._coalesced[instruction])
                yield self._coalesced[instruction]
            elif instruction in graph.block_sizes:
                self._write(instruction)
            else:
                self.starts[instruction] = self._now

    def _write(self, node: int) -> None:
        self.starts.setdefault(node, self._now)
        self.ends[node] = self._now

    def _owner(self, node: int) -> int:
        """The node whose slots hold this one."""
        while node in self._graph.entries:
            node = self._graph.args[node][0]
        return self._coalesced.get(node, node)


def _piece_that_reads(node: int | None) -> Piece:
    """A stand-in for a loop's test of a mask, which reads it from scratch."""
    return [] if node is None else [StoreOutput(node, -1)]
