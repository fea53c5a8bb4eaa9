"""Reorders straight-line code so that a value is used up while it is still in a register.

Depth-first order finishes one long sum before it starts the next, and so fetches the terms that
they share once for each. Here, work that ends a value's life is done as soon as it can be.
"""

from collections import defaultdict

from headrace.lanes.codegen.steps import Item, Piece, Put, operands
from headrace.lanes.ir.graph import Graph

_MOST_FUSED = 4  # operations in a small expression that moves as one
_FEW_USES = 2  # a value is used up at once if it has no more than this left, and all are ready
_MANY_USES = 16  # a value with this many is made early, so that its users can go side by side


def reorder(graph: Graph, code: Piece) -> Piece:
    """The same items. They must depend on each other only through their operands."""
    return _Reordering(graph, code).run()


class _Reordering:
    """Works on units: an item, after the small expression that only it uses."""

    def __init__(self, graph: Graph, code: Piece) -> None:
        self._units = _fuse(graph, code)
        self._needs: list[list[int]] = []  # each unit's operands that take a register
        self._users: dict[int, dict[int, None]] = defaultdict(dict)  # value -> unplaced units
        self._makes = [_result(unit[-1]) for unit in self._units]
        self._unmade: dict[int | None, int] = defaultdict(int)  # value -> its unplaced makers
        for value in self._makes:
            self._unmade[value] += 1
        self._waiting: list[int] = []  # each unit's operands that are not yet made
        for number, unit in enumerate(self._units):
            read = dict.fromkeys(node for item in unit for node in operands(graph, item))
            needs = [node for node in read if node not in graph.values and node not in unit]
            self._needs.append(needs)
            self._waiting.append(sum(self._unmade[node] > 0 for node in needs))
            for node in needs:
                self._users[node][number] = None
        self._is_placed = [False] * len(self._units)
        self._order: Piece = []

    def run(self) -> Piece:
        everything = range(len(self._units))
        early = [n for n in everything if not self._waiting[n] and self._is_shared_widely(n)]
        for number in (*early, *everything):
            stack = [number]
            while stack:
                unit = stack.pop()
                if not self._is_placed[unit]:
                    stack += reversed(self._place(unit))
        return self._order

    def _is_shared_widely(self, unit: int) -> bool:
        value = self._makes[unit]
        return value is not None and len(self._users[value]) >= _MANY_USES

    def _place(self, unit: int) -> list[int]:
        """Returns the units that should follow at once."""
        self._is_placed[unit] = True
        self._order += self._units[unit]
        for node in self._needs[unit]:
            del self._users[node][unit]
        touched, following = self._needs[unit], []
        value = self._makes[unit]
        self._unmade[value] -= 1
        if value is not None and not self._unmade[value]:
            touched = [value, *touched]
            for user in self._users[value]:
                self._waiting[user] -= 1
                if not self._waiting[user] and self._is_shared_widely(user):
                    following.append(user)
        for node in reversed(touched):
            users = self._users[node]
            if len(users) <= _FEW_USES and not any(self._waiting[user] for user in users):
                following[:0] = users
        return following


def _result(item: Item) -> int | None:
    if isinstance(item, int):
        return item
    return item.block if isinstance(item, Put) else None


def _fuse(graph: Graph, code: Piece) -> list[Piece]:
    uses: dict[int, int] = defaultdict(int)
    for item in code:
        for node in set(operands(graph, item)):
            uses[node] += 1
    units: dict[int, Piece] = {}  # by the node that each makes; one that makes none counts from -1
    for number, item in enumerate(code):
        unit: Piece = []
        for node in operands(graph, item):
            part = units.get(node)
            is_term = part is not None and graph.ops[node] not in ("add", "sub")
            if part and uses[node] == 1 and is_term and len(unit) + len(part) < _MOST_FUSED:
                unit += units.pop(node)
        units[item if isinstance(item, int) else -1 - number] = [*unit, item]
    return list(units.values())
