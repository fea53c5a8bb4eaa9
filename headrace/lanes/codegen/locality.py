"""Reorders straight-line code so that a value's uses come while it is still in a register.

Depth-first order finishes one long sum before it starts the next, and so loads the terms that they
share once for each. This list scheduler runs an instruction early if that ends a live range.
"""

from collections import defaultdict

from headrace.lanes.codegen.steps import Instruction, Piece, StorePacked, operands
from headrace.lanes.ir.graph import Graph

_MAX_CLUSTER = 4  # instructions
_FEW_USES = 2  # a value's remaining users run at once if there are this few, and all can run
_MANY_USES = 16  # a value with this many is computed early, so that its users can run together


def reorder(graph: Graph, code: Piece) -> Piece:
    """Reorders instructions, which must depend on each other only through their operands."""
    return _ListScheduler(graph, code).run()


class _ListScheduler:
    """Schedules clusters, which it refers to by their position in the original order."""

    def __init__(self, graph: Graph, code: Piece) -> None:
        self._clusters = _cluster(graph, code)
        self._results = [_result(cluster[-1]) for cluster in self._clusters]
        # By value: how many clusters have yet to write it, and which have yet to read it.
        self._pending_writes: dict[int | None, int] = defaultdict(int)
        self._users: dict[int, dict[int, None]] = defaultdict(dict)
        # By cluster: its operands that take a register, and how many are not yet computed.
        self._operands: list[list[int]] = []
        self._missing: list[int] = []
        self._is_scheduled = [False] * len(self._clusters)
        self._order: Piece = []

        for value in self._results:
            self._pending_writes[value] += 1
        for number, cluster in enumerate(self._clusters):
            read = dict.fromkeys(node for each in cluster for node in operands(graph, each))
            external = [n for n in read if n not in graph.constants and n not in cluster]
            self._operands.append(external)
            self._missing.append(sum(self._pending_writes[node] > 0 for node in external))
            for node in external:
                self._users[node][number] = None

    def run(self) -> Piece:
        in_order = range(len(self._clusters))
        early = [n for n in in_order if not self._missing[n] and self._has_many_users(n)]
        for number in (*early, *in_order):
            stack = [number]
            while stack:
                cluster = stack.pop()
                if not self._is_scheduled[cluster]:
                    stack += reversed(self._schedule(cluster))
        return self._order

    def _has_many_users(self, cluster: int) -> bool:
        value = self._results[cluster]
        return value is not None and len(self._users[value]) >= _MANY_USES

    def _schedule(self, cluster: int) -> list[int]:
        """Appends a cluster to the order. Returns the clusters that should follow at once."""
        self._is_scheduled[cluster] = True
        self._order += self._clusters[cluster]
        in_registers = self._operands[cluster]
        for node in in_registers:
            del self._users[node][cluster]
        successors = []
        value = self._results[cluster]
        self._pending_writes[value] -= 1
        if value is not None and not self._pending_writes[value]:
            in_registers = [value, *in_registers]
            for user in self._users[value]:
                self._missing[user] -= 1
                if not self._missing[user] and self._has_many_users(user):
                    successors.append(user)
        for node in reversed(in_registers):
            users = self._users[node]
            if len(users) <= _FEW_USES and not any(self._missing[user] for user in users):
                successors[:0] = users
        return successors


def _result(instruction: Instruction) -> int | None:
    """The value or block that an instruction writes, if others may read it."""
    if isinstance(instruction, int):
        return instruction
    return instruction.block if isinstance(instruction, StorePacked) else None


def _cluster(graph: Graph, code: Piece) -> list[Piece]:
    """Groups each instruction with the small expression that only it uses, to move as one."""
    use_counts: dict[int, int] = defaultdict(int)
    for instruction in code:
        for node in set(operands(graph, instruction)):
            use_counts[node] += 1
    clusters: dict[int, Piece] = {}  # by the node that each computes; a store has a negative key
    for position, instruction in enumerate(code):
        cluster: Piece = []
        for node in operands(graph, instruction):
            feeder = clusters.get(node)
            if feeder is None or use_counts[node] > 1 or graph.ops[node] in ("add", "sub"):
                continue
            if len(cluster) + len(feeder) < _MAX_CLUSTER:
                cluster += clusters.pop(node)
        key = instruction if isinstance(instruction, int) else -1 - position
        clusters[key] = [*cluster, instruction]
    return list(clusters.values())
