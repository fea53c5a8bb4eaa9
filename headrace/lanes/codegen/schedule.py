"""Orders a graph's live nodes, and cuts them into pieces.

LLVM's time grows faster than a function's length, so each piece becomes a function of its own.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from headrace.lanes.codegen.locality import reorder
from headrace.lanes.codegen.slots import allocate
from headrace.lanes.codegen.steps import Assign, Item, Output, Put, Repeat, Step, items, operands
from headrace.lanes.ir.graph import Graph

PIECE_NODES = 500


@dataclass
class Schedule:
    steps: list[Step]
    slots: dict[int, int]  # node -> its place in scratch
    scratch_slots: int
    operations: int


def schedule(graph: Graph, outputs: list[int]) -> Schedule:
    order = _Order(graph, outputs)
    steps: list[Step] = []
    for slot, node in enumerate(outputs):
        order.compute([node], steps)
        _append(steps, Output(node, slot))
    steps = _in_pieces(graph, steps)
    slots, used = allocate(graph, steps, order.homes)
    return Schedule(steps, slots, used, order.operations)


def _append(steps: list[Step], item: Item) -> None:
    if steps and isinstance(steps[-1], list):
        steps[-1].append(item)
    else:
        steps.append([item])


def _in_pieces(graph: Graph, steps: list[Step]) -> list[Step]:
    pieces: list[Step] = []
    for step in steps:
        if isinstance(step, Repeat):
            pieces.append(step)
            continue
        code = reorder(graph, step)
        pieces += [code[start : start + PIECE_NODES] for start in range(0, len(code), PIECE_NODES)]
    return pieces


def _reach(roots: Iterable[int], needs: Callable[[int], Iterable[int]]) -> dict[int, None]:
    seen = dict.fromkeys(roots)
    stack = list(seen)
    while stack:
        for node in needs(stack.pop()):
            if node not in seen:
                seen[node] = None
                stack.append(node)
    return seen


class _Order:
    """Depth first from the outputs, which keeps few values alive at once.

    A loop's body holds only what its carries need. What is needed only from the last trip is
    computed once, after the loop, from the values that this trip left in scratch. Likewise, what
    only a `while`'s next trip needs waits until there is known to be one.
    """

    def __init__(self, graph: Graph, outputs: list[int]) -> None:
        self._graph = graph
        self._done = {graph.frame, *graph.values, *graph.inputs, *graph.numbers, *graph.tables}
        self._entered: set[int] = set()
        self.operations = 0
        self._carries: dict[int, list[int]] = defaultdict(list)
        self._results: dict[int, list[int]] = defaultdict(list)
        self.homes: dict[int, int] = {}  # node -> the carry whose slot it is written straight to
        loops = graph.loops.values()
        self._uses = Counter(node for loop in loops for node in (loop.guard, loop.active))
        for node in sorted(_reach(outputs, self._needs)):
            self._uses.update(self._needs(node) if graph.ops[node] == "carry" else graph.args[node])
            if graph.ops[node] == "carry":
                self._carries[graph.scopes[node]].append(node)
            elif graph.ops[node] == "last":
                self._results[graph.scopes[graph.args[node][0]]].append(graph.args[node][0])

    def _roots(self, scope: int) -> list[int]:
        """What every trip of a loop must compute, the last one too."""
        loop, results = self._graph.loops[scope], self._results[scope]
        if loop.guard is not None:
            return [loop.guard, *results]
        if loop.active is not None:
            return [*results, loop.active]
        stacks = [node for node in results if self._graph.ops[node] == "stack"]
        return [*stacks, *self._following(scope)]

    def _following(self, scope: int) -> list[int]:
        return [self._graph.loops[scope].following[carry] for carry in self._carries[scope]]

    def _needs(self, node: int) -> Iterable[int]:
        graph = self._graph
        if graph.ops[node] == "carry":
            loop = graph.loops[graph.scopes[node]]
            return loop.first[node], loop.following[node]
        if graph.ops[node] == "last":
            scope = graph.scopes[graph.args[node][0]]
            return *graph.args[node], *self._carries[scope], *self._roots(scope)
        return graph.args[node]

    def compute(self, roots: list[int], steps: list[Step]) -> None:
        graph = self._graph
        stack: list[int | Put] = [*roots[::-1]]
        while stack:
            node = stack.pop()
            if isinstance(node, Put):
                _append(steps, node)
            elif node in self._done:
                continue
            elif graph.ops[node] == "pack":  # each part is put in its place as soon as it is made
                self._done.add(node)
                for place, part in reversed(list(enumerate(graph.args[node]))):
                    stack += [Put(part, node, place), part]
                self.operations += len(graph.args[node])
            else:
                if graph.ops[node] == "last":
                    self._enter(graph.scopes[graph.args[node][0]], steps)
                if missing := [arg for arg in graph.args[node] if arg not in self._done]:
                    stack += [node, *reversed(missing)]
                else:
                    self._place(node, steps)

    def _place(self, node: int, steps: list[Step]) -> None:
        self._done.add(node)
        if node in self._graph.entries:  # it lies in its block already
            return
        if node in self._graph.products:  # alone, so that its operands are all in scratch
            steps += [[node], []]
        else:
            _append(steps, node)
        self.operations += 1

    def _enter(self, scope: int, steps: list[Step]) -> None:
        if scope in self._entered:
            return
        self._entered.add(scope)
        scopes, loop, carries = self._graph.scopes, self._graph.loops[scope], self._carries[scope]
        roots = self._roots(scope)
        used = _reach([*roots, *carries], lambda n: self._needs(n) if scopes[n] >= scope else ())
        self.compute(sorted(node for node in used if scopes[node] < scope), steps)
        for carry in carries:
            _append(steps, Assign(loop.first[carry], carry))
        self._done.update(carries)
        body: list[Step] = []
        self.compute(roots, body)
        advance: list[Step] = []
        self.compute(self._following(scope), advance)
        body, advance = _in_pieces(self._graph, body), _in_pieces(self._graph, advance)
        self._house([*body, *advance], {loop.following[carry]: carry for carry in carries})
        moves = (Assign(loop.following[carry], carry) for carry in carries)
        advance.append([m for m in moves if self.homes.get(m.node, m.node) != m.carry])
        stacks = [node for node in roots if self._graph.ops[node] == "stack"]
        steps.append(Repeat(loop, body, advance, stacks))

    def _house(self, body: list[Step], carries: dict[int, int]) -> None:
        """A carry's next value may take its slot at once if every read of the old one is over."""
        reads: Counter[int] = Counter()
        for step in body:
            for item in items([step]):
                reads.update(operands(self._graph, item))
                if isinstance(step, list) and isinstance(item, int) and item in carries:
                    carry = carries[item]
                    if reads[carry] == self._uses[carry]:
                        self.homes[item] = carry
