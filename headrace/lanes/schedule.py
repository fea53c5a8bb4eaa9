"""Orders a graph's live nodes, cuts them into pieces, and finds slots for what crosses a cut.

LLVM's time grows faster than a function's length, so each piece becomes a function of its own.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from headrace.lanes.graph import Graph, Loop

PIECE_NODES = 500


class Output(NamedTuple):
    node: int
    slot: int


class Assign(NamedTuple):
    """Give a loop's carry a value."""

    node: int
    carry: int


Piece = list[int | Output | Assign]  # a number computes that node


@dataclass
class Repeat:
    """`body`, then `advance` and `body` again for each further trip."""

    loop: Loop
    body: list["Piece | Repeat"]
    advance: Piece


@dataclass
class Schedule:
    steps: list[Piece | Repeat]
    slots: dict[int, int]  # node -> its place in scratch
    scratch_slots: int
    operations: int


def schedule(graph: Graph, outputs: list[int]) -> Schedule:
    order = _Order(graph, outputs)
    steps: list[Piece | Repeat] = []
    for slot, node in enumerate(outputs):
        order.compute([node], steps)
        _append(steps, Output(node, slot))
    slots = _allocate(graph, steps, order.homes)
    used = 1 + max(slots.values(), default=0)
    for whole in filter(order.has, graph.products):  # each result has a place of its own for good
        slots[whole] = used
        used += graph.products[whole].result_slots
    for entry in filter(order.has, graph.entries):
        slots[entry] = slots[graph.args[entry][0]] + graph.entries[entry]
    return Schedule(steps, slots, used, order.operations)


def _append(steps: list[Piece | Repeat], item: int | Output | Assign) -> None:
    if steps and isinstance(steps[-1], list) and len(steps[-1]) < PIECE_NODES:
        steps[-1].append(item)
    else:
        steps.append([item])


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
    computed once, after the loop, from the values that this trip left in scratch.
    """

    def __init__(self, graph: Graph, outputs: list[int]) -> None:
        self._graph = graph
        self._done = set(graph.values) | set(graph.inputs)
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

    def has(self, node: int) -> bool:
        return node in self._done

    def _roots(self, scope: int) -> list[int]:
        """What every trip of a loop must compute."""
        loop = self._graph.loops[scope]
        if loop.guard is not None:
            return [loop.guard, *self._results[scope]]
        roots = [loop.following[carry] for carry in self._carries[scope]]
        return roots if loop.active is None else [*roots, loop.active]

    def _needs(self, node: int) -> Iterable[int]:
        graph = self._graph
        if graph.ops[node] == "carry":
            loop = graph.loops[graph.scopes[node]]
            return loop.first[node], loop.following[node]
        if graph.ops[node] == "last":
            scope = graph.scopes[graph.args[node][0]]
            return *graph.args[node], *self._carries[scope], *self._roots(scope)
        return graph.args[node]

    def compute(self, roots: list[int], steps: list[Piece | Repeat]) -> None:
        graph, stack = self._graph, roots[::-1]
        while stack:
            node = stack[-1]
            if node in self._done:
                stack.pop()
                continue
            if graph.ops[node] == "last":
                self._enter(graph.scopes[graph.args[node][0]], steps)
            missing = [arg for arg in graph.args[node] if arg not in self._done]
            if missing:
                stack.extend(reversed(missing))
            else:
                self._done.add(stack.pop())
                if node in graph.products:  # alone, so that its operands are all in scratch
                    steps += [[node], []]
                elif node not in graph.entries:  # the product has left it in scratch
                    _append(steps, node)
                self.operations += 1

    def _enter(self, scope: int, steps: list[Piece | Repeat]) -> None:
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
        body: list[Piece | Repeat] = []
        self.compute(roots, body)
        self._house(body, {loop.following[carry]: carry for carry in carries})
        moves = (Assign(loop.following[carry], carry) for carry in carries)
        advance: Piece = [m for m in moves if self.homes.get(m.node, m.node) != m.carry]
        steps.append(Repeat(loop, body, advance))

    def _house(self, body: list[Piece | Repeat], carries: dict[int, int]) -> None:
        """A carry's next value may take its slot at once if every read of the old one is over."""
        reads: Counter[int] = Counter()
        for step in body:
            for item in _items([step]):
                reads.update(_operands(self._graph, item))
                if isinstance(step, list) and isinstance(item, int) and item in carries:
                    carry = carries[item]
                    if reads[carry] == self._uses[carry]:
                        self.homes[item] = carry


def _items(steps: Iterable[Piece | Repeat]) -> Iterator[int | Output | Assign]:
    for step in steps:
        yield from _items([*step.body, step.advance]) if isinstance(step, Repeat) else step


def _operands(graph: Graph, item: int | Output | Assign) -> tuple[int, ...]:
    return graph.args[item] if isinstance(item, int) else (item.node,)


def _reading(node: int | None) -> Piece:
    return [] if node is None else [Output(node, -1)]


def _allocate(graph: Graph, steps: list[Piece | Repeat], homes: dict[int, int]) -> dict[int, int]:
    """Slots are reused once their value is dead, which keeps scratch in the nearest cache."""
    born: dict[int, int] = {}
    dies: dict[int, int] = {}
    clock = 0

    def walk(steps: Iterable[Piece | Repeat]) -> Iterator[int]:
        """Yields the nodes that these steps read from scratch."""
        nonlocal clock
        for step in steps:
            if isinstance(step, Repeat):
                start = clock
                guard, active = _reading(step.loop.guard), _reading(step.loop.active)
                read = set(walk([guard, *step.body, active, step.advance]))
                for node in read:
                    if born[node] <= start:  # the next trip reads it again
                        dies[node] = clock
                yield from read
                continue
            clock += 1
            for item in step:
                for operand in _operands(graph, item):
                    node = homes.get(operand, operand)
                    if born.get(node, clock) < clock:
                        dies[node] = clock
                        yield node
                if isinstance(item, int) and item in homes:
                    dies[homes[item]] = clock
                    yield homes[item]
                elif isinstance(item, int):
                    born[item] = clock
                elif isinstance(item, Assign):
                    born.setdefault(item.carry, clock)
                    dies[item.carry] = clock

    for _ in walk(steps):
        pass
    slots: dict[int, int] = {}
    free: list[int] = []
    freed_at: dict[int, list[int]] = defaultdict(list)
    now = count = 0
    for node in (node for node in born if node in dies):
        while now < born[node]:
            free.extend(freed_at.pop(now, ()))
            now += 1
        if not free:
            free.append(count)
            count += 1
        slots[node] = free.pop()
        freed_at[dies[node]].append(slots[node])
    return slots | {node: slots[carry] for node, carry in homes.items()}
