"""Instruction scheduling: orders a graph's live nodes, and cuts them into pieces.

LLVM's compile time grows faster than a function's length, so each piece becomes its own function.
Values pass from piece to piece through slots in a scratch buffer.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from headrace.lanes.codegen.locality import reorder
from headrace.lanes.codegen.slots import allocate
from headrace.lanes.codegen.steps import (
    Instruction,
    LoopStep,
    Step,
    StoreCarry,
    StoreOutput,
    StorePacked,
    instructions,
    operands,
)
from headrace.lanes.ir.graph import Graph


@dataclass
class Schedule:
    """A graph with its order of execution and its layout of scratch, ready to emit."""

    graph: Graph
    steps: list[Step]
    slots: dict[int, int]  # node -> its first slot in scratch
    coalesced: dict[int, int]  # node -> the carry whose slot it is written to
    scratch_slots: int
    operations: int  # counting a loop's body once


def schedule(graph: Graph, outputs: list[int]) -> Schedule:
    """Schedules the nodes that `outputs` depend on. The others are dead code."""
    scheduler = _Scheduler(graph, outputs)
    steps: list[Step] = []
    for slot, node in enumerate(outputs):
        scheduler.compute([node], steps)
        _append(steps, StoreOutput(node, slot))
    steps = _split_into_pieces(graph, steps)
    slots, slot_count = allocate(graph, steps, scheduler.coalesced)
    return Schedule(graph, steps, slots, scheduler.coalesced, slot_count, scheduler.operations)


def _append(steps: list[Step], instruction: Instruction) -> None:
    if steps and isinstance(steps[-1], list):
        steps[-1].append(instruction)
    else:
        steps.append([instruction])


def _split_into_pieces(graph: Graph, steps: list[Step]) -> list[Step]:
    size = graph.thresholds.piece_nodes
    pieces: list[Step] = []
    for step in steps:
        if isinstance(step, LoopStep):
            pieces.append(step)
            continue
        code = reorder(graph, step)
        pieces += [code[start : start + size] for start in range(0, len(code), size)]
    return pieces


def _reachable(roots: Iterable[int], edges: Callable[[int], Iterable[int]]) -> set[int]:
    seen = set(roots)
    stack = list(seen)
    while stack:
        for node in edges(stack.pop()):
            if node not in seen:
                seen.add(node)
                stack.append(node)
    return seen


class _Scheduler:
    """Orders nodes depth first from the outputs, which keeps few values live at once.

    A loop's body holds only what its carries need. Work that only the last trip's results need is
    sunk to after the loop, where it reads the values that this trip left in scratch. Work that only
    a `while` loop's next trip needs goes in the latch.
    """

    def __init__(self, graph: Graph, outputs: list[int]) -> None:
        self._graph = graph
        leaves = (*graph.constants, *graph.inputs, *graph.numbers, *graph.tables)
        self._available = {graph.frame, *leaves}
        self._scheduled_loops: set[int] = set()
        self._carries: dict[int, list[int]] = defaultdict(list)  # the live ones, by scope
        self._results: dict[int, list[int]] = defaultdict(list)  # read after the loop, by scope
        self._use_counts: Counter[int | None] = Counter()
        self.coalesced: dict[int, int] = {}
        self.operations = 0

        for loop in graph.loops.values():
            self._use_counts.update((loop.guard, loop.active))
        for node in sorted(_reachable(outputs, self._dependencies)):
            if graph.ops[node] == "carry":
                self._use_counts.update(self._dependencies(node))
                self._carries[graph.scopes[node]].append(node)
                continue
            self._use_counts.update(graph.args[node])
            if graph.ops[node] == "last":
                (result,) = graph.args[node]
                self._results[graph.scopes[result]].append(result)

    def _body_roots(self, scope: int) -> list[int]:
        """The nodes that every trip of a loop must compute, even the last."""
        loop = self._graph.loops[scope]
        results = self._results[scope]
        if loop.guard is not None:
            return [loop.guard, *results]
        if loop.active is not None:
            return [*results, loop.active]
        stacks = [node for node in results if self._graph.ops[node] == "stack"]
        return [*stacks, *self._updates(scope)]

    def _updates(self, scope: int) -> list[int]:
        return [self._graph.loops[scope].updated[carry] for carry in self._carries[scope]]

    def _dependencies(self, node: int) -> Iterable[int]:
        graph = self._graph
        if graph.ops[node] == "carry":
            loop = graph.loops[graph.scopes[node]]
            return loop.initial[node], loop.updated[node]
        if graph.ops[node] == "last":
            scope = graph.scopes[graph.args[node][0]]
            return *graph.args[node], *self._carries[scope], *self._body_roots(scope)
        return graph.args[node]

    def compute(self, roots: list[int], steps: list[Step]) -> None:
        """Appends to `steps` whatever is still needed to compute `roots`."""
        graph = self._graph
        stack: list[int | StorePacked] = [*reversed(roots)]
        while stack:
            node = stack.pop()
            if isinstance(node, StorePacked):
                _append(steps, node)
            elif node in self._available:
                continue
            elif graph.ops[node] == "pack":  # each element is stored as soon as it is computed
                self._available.add(node)
                for offset, element in reversed(list(enumerate(graph.args[node]))):
                    stack += [StorePacked(element, node, offset), element]
                self.operations += len(graph.args[node])
            else:
                if graph.ops[node] == "last":
                    self._schedule_loop(graph.scopes[graph.args[node][0]], steps)
                if missing := [arg for arg in graph.args[node] if arg not in self._available]:
                    stack += [node, *reversed(missing)]
                else:
                    self._schedule_node(node, steps)

    def _schedule_node(self, node: int, steps: list[Step]) -> None:
        self._available.add(node)
        if node in self._graph.entries:  # its block already holds it
            return
        if node in self._graph.matmuls:  # in its own piece, so that its operands are in scratch
            steps += [[node], []]
        else:
            _append(steps, node)
        self.operations += 1

    def _schedule_loop(self, scope: int, steps: list[Step]) -> None:
        if scope in self._scheduled_loops:
            return
        self._scheduled_loops.add(scope)
        graph = self._graph
        loop = graph.loops[scope]
        carries = self._carries[scope]
        roots = self._body_roots(scope)

        self.compute(self._invariants(scope, [*roots, *carries]), steps)
        for carry in carries:
            _append(steps, StoreCarry(loop.initial[carry], carry))
        self._available.update(carries)

        body: list[Step] = []
        self.compute(roots, body)
        latch: list[Step] = []
        self.compute(self._updates(scope), latch)
        body = _split_into_pieces(graph, body)
        latch = _split_into_pieces(graph, latch)

        self._coalesce([*body, *latch], {loop.updated[carry]: carry for carry in carries})
        copies: list[Instruction] = []
        for carry in carries:
            update = loop.updated[carry]
            if self.coalesced.get(update, update) != carry:
                copies.append(StoreCarry(update, carry))
        stacks = [node for node in roots if graph.ops[node] == "stack"]
        steps.append(LoopStep(loop, body, [*latch, copies], stacks))

    def _invariants(self, scope: int, roots: list[int]) -> list[int]:
        """The nodes from outside a loop that its `roots` read."""
        scopes = self._graph.scopes
        used = _reachable(roots, lambda n: self._dependencies(n) if scopes[n] >= scope else ())
        return sorted(node for node in used if scopes[node] < scope)

    def _coalesce(self, steps: list[Step], carry_of: dict[int, int]) -> None:
        """Gives a carry's slot to its update, where the old value is dead by then."""
        reads: Counter[int] = Counter()
        for step in steps:
            is_in_nested_loop = isinstance(step, LoopStep)
            for instruction in instructions([step]):
                reads.update(operands(self._graph, instruction))
                if is_in_nested_loop or not isinstance(instruction, int):
                    continue
                carry = carry_of.get(instruction)
                if carry is not None and reads[carry] == self._use_counts[carry]:
                    self.coalesced[instruction] = carry
